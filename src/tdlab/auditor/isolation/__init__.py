"""The child process that an audit runs in."""
