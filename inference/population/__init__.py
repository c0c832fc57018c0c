"""Partial pooling: every operator has parameters of their own, which vary around those of a population."""
