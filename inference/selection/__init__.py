"""Cross-validation, the search over structures, and model checks."""
