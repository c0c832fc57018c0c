"""The search for optima, and what the curvature there says."""
