"""Scoring what runs have learned, exactly or by rollouts."""
