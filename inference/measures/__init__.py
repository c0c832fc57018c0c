"""What a control engineer measures on runs, recorded or simulated."""
