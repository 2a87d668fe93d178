"""One file per evaluator type."""
