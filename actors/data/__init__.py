"""The Ray Data executor."""
