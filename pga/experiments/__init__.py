"""The few-shot dialog experiment of Sznajder et al. (2022)."""
