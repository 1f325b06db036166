"""Grid worlds, and their maps in text."""
