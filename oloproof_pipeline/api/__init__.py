"""Running and reading evaluations from Python."""
