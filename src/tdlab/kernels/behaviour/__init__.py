"""The behaviour: from preferences among actions to their probabilities, and to a draw."""
