"""The names that projects import."""

from typing import TYPE_CHECKING, Any

import oloproof_pipeline
from oloproof import evaluators as evaluators

if TYPE_CHECKING:
    from oloproof_pipeline import *  # noqa: F403
else:
    __all__ = oloproof_pipeline.__all__

    def __getattr__(name: str) -> Any:
        if name not in __all__:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(oloproof_pipeline, name)

    def __dir__() -> list[str]:
        return [*__all__, "evaluators"]
