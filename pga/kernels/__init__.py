"""Tensor functions for the CPU and for CUDA, with no engine state."""
