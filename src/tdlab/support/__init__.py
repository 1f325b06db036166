"""Plumbing that knows nothing of learning: files, archives, labels and limits."""
