"""Oracles and simulated data that tests share."""
