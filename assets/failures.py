"""Why a Dagster run failed, in the words of the error behind Dagster's own."""

from collections.abc import Iterable

import dagster as dg

from oloproof_pipeline import errors
from oloproof_pipeline.values import without_secrets


def first_error(events: Iterable[dg.DagsterEvent]) -> tuple[str | None, str]:
    """Its class's name and its message."""
    failures = [event for event in events if event.is_failure]
    for event in failures:
        error = getattr(event.event_specific_data, "error", None)
        while error and error.cause and error.cls_name.startswith("Dagster"):
            error = error.cause
        if error:
            message = error.message.removeprefix(f"{errors.__name__}.{error.cls_name}: ")
            return error.cls_name, without_secrets(message.strip())
    return None, next((event.message for event in failures if event.message), "It was interrupted.")
