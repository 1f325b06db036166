"""From what was recorded to the rule that explains it."""
