"""NUTS, its checks and its results."""
