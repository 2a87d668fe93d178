"""Comparing a transcript with its reference text."""
