"""Typed settings and presets. No module here imports torch."""
