"""What each distribution means for fitting: its parameters, priors, starts, cdf and kernel."""
