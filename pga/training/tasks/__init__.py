"""One task for each trainable model: its examples, loss and validation."""
