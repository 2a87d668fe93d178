"""The names that a project's evaluators import."""

from oloproof_pipeline import EvaluatedCase, evaluator

__all__ = ["EvaluatedCase", "evaluator"]
