"""Reads files and data sets into validated documents."""
