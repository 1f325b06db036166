"""Tables and logs in delimited text."""
