"""Fits, posteriors and populations, and their summaries."""
