"""NUTS, for one operator or a population."""
