"""Projects that `oloproof init` copies."""
