"""Saved results, and files written without harm."""
