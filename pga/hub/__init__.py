"""Resolves model names to local files, and caches them."""
