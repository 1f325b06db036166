"""Showing a report in a terminal or on a page."""
