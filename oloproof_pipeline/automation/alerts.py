"""What a scheduled run posts to a Slack-compatible webhook: rules and figures, and no case's content."""

import html

import httpx
import tenacity

from oloproof_pipeline.errors import RunStopped
from oloproof_pipeline.gate import wording
from oloproof_pipeline.gate.results import Decision
from oloproof_pipeline.release.comparing import Comparison
from oloproof_pipeline.release.rows import decision_of
from oloproof_pipeline.store.runs import Run
from oloproof_pipeline.store.store import Store
from oloproof_pipeline.store.tables import DECISIONS
from oloproof_pipeline.values import shortened, without_secrets

MAX_LINES = 10
TIMEOUT_S = 10
TRIES = 3


def blocked_text(store: Store, run: Run, comparison: Comparison | None) -> str | None:
    """None if neither the run's gate nor its comparison blocks."""
    rows = store.rows(DECISIONS, run.run_id)
    lines = [_rule(d, wording.rate_text(d.metric.interval)) for d in map(decision_of, rows) if d.action == "BLOCK"]
    if rows and rows[0]["release_action"] == "BLOCK" and rows[0]["evidence"] == "stale":
        lines.append("A recorded file has changed or gone.")
    if comparison and comparison.outcome.action == "BLOCK":
        against = f" against {comparison.baseline.run_id}"
        blocking = (decision for decision in comparison.outcome.decisions if decision.action == "BLOCK")
        lines += [_rule(d, wording.difference_text(d.metric.interval) + against) for d in blocking] or comparison.notes
    if not lines:
        return None
    more = [f"And {len(lines) - MAX_LINES} more."] if lines[MAX_LINES:] else []
    return "\n".join([f"{run.project}: BLOCK for the scheduled run {run.run_id}", *lines[:MAX_LINES], *more])


def stopped_text(project: str, run_id: str, reason: str) -> str:
    return f"{project}: the scheduled run {run_id} stopped\n{shortened(reason, 1500)}"


def post(address: str, text: str) -> None:
    """Raises RunStopped, with the text and never the address, which is a secret."""
    text = without_secrets(text)
    # Slack reads <!channel> and <address|words> in any text, and formatting unless it is told not to.
    body = {"text": html.escape(text, quote=False), "mrkdwn": False}
    retrying = tenacity.Retrying(
        retry=tenacity.retry_if_result(bool),
        stop=tenacity.stop_after_attempt(TRIES),
        wait=tenacity.wait_exponential(0.5),
    )
    try:
        retrying(_problem_posting, address, body)
    except tenacity.RetryError as error:
        raise RunStopped(f"The webhook {error.last_attempt.result()}. It was to be told:\n{text}") from None


def _problem_posting(address: str, body: dict[str, object]) -> str | None:
    try:
        with httpx.stream("POST", address, json=body, timeout=TIMEOUT_S) as reply:
            return None if reply.is_success else f"answered {reply.status_code}"
    except (httpx.HTTPError, httpx.InvalidURL) as error:
        return f"could not be reached ({type(error).__name__})"


def _rule(decision: Decision, figure: str) -> str:
    metric = decision.metric
    name = f"{metric.metric} [{metric.scope}]" if metric.scope else metric.metric
    return " ".join(f"{decision.rule_id}: {decision.state} ({', '.join(decision.reasons)}) · {name} {figure}".split())
