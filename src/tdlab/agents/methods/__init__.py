"""The built-in methods. Each is written as a user would write it: see `rule.py`."""
