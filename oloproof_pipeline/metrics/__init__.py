"""Aggregating verdicts into metrics with confidence intervals."""
