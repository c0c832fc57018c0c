"""Where each parameter lives, its prior, and its name."""
