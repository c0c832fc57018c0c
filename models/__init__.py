"""What a model is: runs, terms, emissions, priors, ready-made models and plants."""
