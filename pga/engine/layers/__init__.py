"""Linear and normalization layers, with the kernel chosen by device and precision."""
