"""What a learned or solved policy is, and its files."""
