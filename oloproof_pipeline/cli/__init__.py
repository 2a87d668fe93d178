"""The oloproof command."""
