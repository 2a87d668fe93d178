"""A Markdown summary, for a job's page or a pull request. Names go in code spans, where nothing links or mentions."""

import re
from collections.abc import Iterator, Sequence

from oloproof_pipeline.gate import wording
from oloproof_pipeline.release.comparing import Comparison
from oloproof_pipeline.reports import words
from oloproof_pipeline.store.store import Store
from oloproof_pipeline.store.tables import VERDICTS
from oloproof_pipeline.values import shortened

# GitHub drops a summary above 1 MiB.
MAX_ROWS = 100
MAX_NAMED_CASES = 10

_ICONS = {"ALLOW": "✅", "WARN": "⚠️", "BLOCK": "❌"}
_CONTROL = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069]")
# A backticked command, or a word that could be markup, an address or a mention.
_NOT_PROSE = re.compile(r"`([^`]+)`|(\S*(?:[\\`*<>&~|#@$]|\]\(|:\S|www\.|(?<![^\W_])_|_(?![^\W_]))\S*)")


def render(store: Store, result: words.Result) -> str:
    run = words.run_of(result)
    icon = f"{_ICONS[result.outcome.action]} " if words.is_gated(result) else ""
    against = f" against {_code(result.baseline.run_id)}" if isinstance(result, Comparison) else ""
    system = _code(f"{run.system_name} {run.system_version or ''}")
    blocks = [
        f"## {icon}{words.headline(result)}",
        f"{_code(run.project)} · {system} · {_code(run.run_id)}{against} · evidence {result.evidence}",
        *(f"**Note:** {_prose(note)}" for note in words.notes(result)),
        _table(("Rule", "State", "Metric", "Result", "Needs", "Reasons"), list(_rules(result))),
        _table(("Metric", "Estimate and interval", "Cases"), list(_metrics(result))),
        _list("Cases", list(_cases(store, result))),
        _list("Next", [f"{_code(d.rule_id)}: {_prose(d.next_step)}" for d in result.outcome.decisions if d.next_step]),
    ]
    return "\n\n".join(filter(None, blocks)) + "\n"


def render_failure(message: str) -> str:
    return f"## ❌ No decision\n\n**Cause:** {_prose(message)}\n"


def _rules(result: words.Result) -> Iterator[Sequence[str]]:
    for decision in result.outcome.decisions:
        yield (
            _code(decision.rule_id),
            f"{_ICONS[words.tone_of(decision)]} {decision.state}",
            _code(words.metric_name(decision.metric)),
            words.result_text(result, decision),
            words.demand_text(result, decision),
            ", ".join(decision.reasons),
        )


def _metrics(result: words.Result) -> Iterator[Sequence[str]]:
    for metric in sorted(result.metrics, key=lambda metric: metric.scope is not None):
        figure = "; ".join(filter(None, (words.figure_text(result, metric), wording.basis_text(metric))))
        yield _code(words.metric_name(metric)), figure, words.cases_text(result, metric)


def _cases(store: Store, result: words.Result) -> Iterator[str]:
    if isinstance(result, Comparison):
        for criterion, changes in result.changes.items():
            worse = [pair.case_id for pair, change in zip(result.pairs, changes, strict=True) if change == "worse"]
            yield from _named(criterion, "got worse", worse)
        return
    for criterion in (metric.metric for metric in result.metrics if metric.scope is None):
        found: dict[str, list[str]] = {"failed": []}
        verdicts = store.columns(VERDICTS, result.run.run_id, ("case_id", "status", "code"), criterion)
        for case_id, status, code in zip(*verdicts, strict=True):
            if status in ("fail", "missing"):
                found.setdefault("failed" if status == "fail" else f"missing ({code})", []).append(case_id)
        for said, case_ids in found.items():
            yield from _named(criterion, said, case_ids)


def _named(criterion: str, said: str, case_ids: list[str]) -> Iterator[str]:
    if case_ids:
        named = [_code(shortened(case_id, 80)) for case_id in case_ids[:MAX_NAMED_CASES]]
        more = ", …" if case_ids[MAX_NAMED_CASES:] else ""
        yield f"{_code(criterion)}, {len(case_ids):,} {_prose(said)}: {', '.join(named)}{more}"


def _table(header: Sequence[str], rows: list[Sequence[str]]) -> str:
    lines = [header, ["---"] * len(header), *rows[:MAX_ROWS]]
    table = "\n".join("| " + " | ".join(cell.replace("|", r"\|") for cell in line) + " |" for line in lines)
    return table + _left_out(len(rows)) if rows else ""


def _list(title: str, items: list[str]) -> str:
    listed = "\n".join(f"- {item}" for item in items[:MAX_ROWS])
    return f"### {title}\n\n{listed}{_left_out(len(items))}" if items else ""


def _left_out(count: int) -> str:
    return f"\n\nAnd {count - MAX_ROWS:,} more." if count > MAX_ROWS else ""


def _code(text: str) -> str:
    text = shortened(_CONTROL.sub(" ", text).strip(), 300)
    fence = "`" * (max(map(len, re.findall("`+", text)), default=0) + 1)
    return f"{fence} {text} {fence}" if "`" in text or not text else f"`{text}`"


def _prose(text: str) -> str:
    """A sentence of ours, which may quote a user's path or a server's error."""
    # The spaces keep the backticks of neighbouring spans from joining into one fence.
    spaced = _NOT_PROSE.sub(lambda found: f" {_code(found[1] or found[2])} ", shortened(_CONTROL.sub(" ", text), 2000))
    return re.sub(r"(?<=`) (?=[.,;)](?: |$))", "", " ".join(spaced.split()))
