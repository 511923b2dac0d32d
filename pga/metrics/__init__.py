"""ROUGE, BERTScore and their statistics."""
