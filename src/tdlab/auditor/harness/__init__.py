"""Finding a way to run the audited code."""
