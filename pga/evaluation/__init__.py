"""Evaluates runs: candidate analysis, aggregation, tables and the HTML report."""
