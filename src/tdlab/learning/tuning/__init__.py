"""Choosing the settings that the user left out, from experience alone."""
