"""Runs on one clock, and the devices that recorded them."""
