"""Readers for named data sets."""
