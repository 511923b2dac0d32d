"""Beam search, sampling and logits processors."""
