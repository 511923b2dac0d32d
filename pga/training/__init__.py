"""Training: the trainer, the DeepSpeed engine, checkpoints, validation, and a task per model."""
