"""The names that projects import."""
