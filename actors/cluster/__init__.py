"""Connecting to a Ray cluster and inspecting its resources."""
