"""Samples, label sheets, the review queue and judge validation."""
