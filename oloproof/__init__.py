"""The names that projects import."""

from oloproof_pipeline import *  # noqa: F403
from oloproof_pipeline import __all__ as __all__
