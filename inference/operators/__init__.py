"""Who made a run, and how sure that is."""
