"""Why a Dagster run failed, in the words of the error behind Dagster's own."""

from collections.abc import Iterable

import dagster as dg

from oloproof_pipeline import errors
from oloproof_pipeline.network.urls import without_secrets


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


def failure_of(instance: dg.DagsterInstance, dagster_run_id: str) -> errors.OloproofError:
    """The first error of a failed Dagster run, as the error that a command would have raised."""
    kinds = {dg.DagsterEventType.STEP_FAILURE, dg.DagsterEventType.RUN_FAILURE}
    records = instance.get_records_for_run(dagster_run_id, of_type=kinds).records
    kind, message = first_error(record.event_log_entry.get_dagster_event() for record in records)
    return errors.ConfigError(message) if kind == errors.ConfigError.__name__ else errors.RunStopped(message)
