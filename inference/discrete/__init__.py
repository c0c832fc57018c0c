"""Expected counts, the lower bound, and tables for a planner."""
