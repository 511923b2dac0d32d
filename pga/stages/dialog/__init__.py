"""Stages that summarize a support dialog from each perspective (Sznajder et al. 2022)."""
