"""Grounded generation: every sentence of a candidate is a shortened source sentence."""
