"""Tokens, EDU spans, n-gram overlap and the oracle."""
