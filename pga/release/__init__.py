"""Finished runs as data sets for others: for the hub, for BRIO, and as preference pairs."""
