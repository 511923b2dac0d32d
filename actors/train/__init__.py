"""The Ray Train launcher."""
