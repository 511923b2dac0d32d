"""Attention backends and their cross-attention caches."""
