"""Few-shot training of the dialog models."""
