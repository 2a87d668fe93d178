"""Counts and a policy in, decisions out. Nothing here reads a file."""
