"""Letting a model act."""
