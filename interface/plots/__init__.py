"""Figures. Each takes `ax=` and returns its axes; `panels.py` says what `ax` may be."""
