"""Scores and modes, for whole runs or one sample at a time."""
