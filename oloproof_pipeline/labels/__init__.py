"""Samples, sheets and agreement."""
