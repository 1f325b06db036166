"""Recording what the audited code does to its tables."""
