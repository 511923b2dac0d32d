"""Numba kernels for x86 CPUs. Without Numba, the engine uses plain torch instead."""
