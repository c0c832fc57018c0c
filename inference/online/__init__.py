"""Decoding one sample at a time."""
