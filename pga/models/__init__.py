"""Checkpoints, the heads on their encoders, and the registry that shares them between stages."""
