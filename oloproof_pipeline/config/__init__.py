"""A project's files, read into frozen, typed models."""
