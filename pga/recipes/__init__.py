"""Builds pipelines from settings."""
