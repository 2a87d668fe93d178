"""The pages of runs: the list, one run, one case, and two runs compared."""

from bisect import bisect_left

from starlette.responses import Response

from oloproof_pipeline.gate.results import Estimate
from oloproof_pipeline.labels.index import LabelIndex
from oloproof_pipeline.release.rows import metric_of
from oloproof_pipeline.store.runs import Run
from oloproof_pipeline.store.tables import METRICS
from oloproof_pipeline.views import runs as run_views
from oloproof_pipeline.views.cases import case_views, criteria_of
from oloproof_pipeline.workbench import charts
from oloproof_pipeline.workbench.site import Site
from oloproof_pipeline.workbench.visit import Visit, link, redirect

RUNS_A_PAGE, CASES_A_PAGE, PAIRS_A_PAGE = 30, 24, 10
# Above this, holding a stored gate against today's files takes too long to do for every visit.
MAX_CHECKED_CASES = 5_000


def run_list(visit: Visit[Site]) -> Response:
    page = visit.paged(visit.runs.ids(), RUNS_A_PAGE)
    gates = [run_views.stored_gate(visit.store, visit.runs.get(run_id)) for run_id in page.items]
    completed = [gate.result.run for gate in gates if gate.result.run.status == "completed"]
    series: dict[str, list[tuple[str, str | None, Estimate]]] = {}
    for run in completed:
        for row in visit.store.rows(METRICS, run.run_id):
            if row["scope"] is None:
                point = (run.run_id, row["evaluator_version"], metric_of(row).interval)
                series.setdefault(row["metric"], []).insert(0, point)
    trends = {metric: charts.trend(points) for metric, points in series.items()}
    return visit.render("runs.html", page=page, gates=gates, trends=trends, completed=completed)


def run_page(visit: Visit[Site]) -> Response:
    run, ledger = visit.run(), LabelIndex(visit.store)
    gate, versions = run_views.stored_gate(visit.store, run), criteria_of(visit.store, run)
    page = visit.paged(run_views.select_cases(visit.store, run, *_filters(visit, list(versions))), CASES_A_PAGE)
    judges = {name: row for name, v in versions.items() if (row := ledger.evaluator(v)) and row["needs_validation"]}
    return visit.render(
        "run.html",
        run=run,
        gate=gate,
        criteria=list(versions),
        judges=judges,
        scopes=list(dict.fromkeys(metric.scope for metric in gate.result.metrics if metric.scope)),
        statuses=run_views.STATUSES,
        page=page,
        views=list(case_views(visit.store, run, page.items).values()),
        filters=_filter_query(visit),
        earlier=_completed_before(visit, run),
        checked=visit.site.local and run.cases <= MAX_CHECKED_CASES,
    )


def case_page(visit: Visit[Site]) -> Response:
    """Its neighbours are those in the gallery that led to it."""
    view = visit.case(run := visit.run())
    chosen, here = run_views.select_cases(visit.store, run, *_filters(visit, list(view.verdicts))), view.record.position
    index = bisect_left(chosen, here)
    following = index + (index < len(chosen) and chosen[index] == here)
    return visit.render(
        "case.html",
        run=run,
        view=view,
        labels=[label for label in LabelIndex(visit.store).labels if label["content_key"] == view.record.content_key],
        previous=chosen[index - 1] if index else None,
        following=chosen[following] if following < len(chosen) else None,
        filters=_filter_query(visit),
        gallery_page=index // CASES_A_PAGE + 1,
    )


def choose_comparison(visit: Visit[Site]) -> Response:
    return redirect(f"/compare/{visit.run('candidate').run_id}/{visit.run('baseline').run_id}")


def comparison_page(visit: Visit[Site]) -> Response:
    candidate, baseline = visit.run("candidate"), visit.run("baseline")
    stored = run_views.stored_comparison(visit.store, candidate, baseline, visit.site.policy())
    ranked = run_views.ranked_pairs(stored.result, visit.choice("criterion", list(stored.result.changes)))
    wanted = visit.choice("change", run_views.CHANGES)
    listed = [(change, *pair) for change, pairs in ranked.items() if wanted in (None, change) for pair in pairs]
    page = visit.paged(listed, PAIRS_A_PAGE)
    return visit.render(
        "compare.html",
        gate=stored,
        counts={change: len(pairs) for change, pairs in ranked.items()},
        page=page,
        new=case_views(visit.store, candidate, (p.candidate for *_, p in page.items if p.candidate is not None)),
        old=case_views(visit.store, baseline, (p.baseline for *_, p in page.items if p.baseline is not None)),
    )


def _filters(visit: Visit[Site], criteria: list[str]) -> tuple[str | None, str | None, str | None]:
    return visit.choice("criterion", criteria), visit.choice("status", run_views.STATUSES), visit.values.get("slice")


def _filter_query(visit: Visit[Site]) -> str:
    return link("", **{name: visit.values.get(name) for name in ("criterion", "status", "slice")})


def _completed_before(visit: Visit[Site], run: Run) -> Run | None:
    earlier = (visit.runs.get(run_id) for run_id in visit.runs.ids() if run_id < run.run_id)
    return next((other for other in earlier if other.status == "completed"), None)
