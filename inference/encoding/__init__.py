"""From a model and runs to standardised numbers."""
