"""The learning loop, and the two parts of an agent that a method works with: values and behaviour."""
