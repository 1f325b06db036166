"""To and from Gymnasium."""
