"""Kernels, fitting, sampling, decoding, simulation and comparison. No files and no plots."""
