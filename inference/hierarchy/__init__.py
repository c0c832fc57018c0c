"""Runs within operators within a population, with effects of their labels."""
