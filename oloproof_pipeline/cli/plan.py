"""oloproof plan"""

from dataclasses import asdict, replace
from typing import Annotated

import typer

from oloproof_pipeline.cli.console import one_line, say, say_json
from oloproof_pipeline.cli.options import DEFAULT_CONFIG, AsJson, Config, PolicyPath, opened
from oloproof_pipeline.errors import ConfigError
from oloproof_pipeline.gate.plan import plan_ahead, plan_comparison, plan_run
from oloproof_pipeline.gate.results import Advice
from oloproof_pipeline.project.project import Project
from oloproof_pipeline.release.comparing import compare_stored
from oloproof_pipeline.release.evidence import Layout
from oloproof_pipeline.release.gating import decide
from oloproof_pipeline.release.staleness import changes_since
from oloproof_pipeline.values import to_json


def plan(
    run: Annotated[str | None, typer.Argument(help="A run. Without one, what each rule asks of the dataset.")] = None,
    baseline: Annotated[str | None, typer.Argument(help="A second run, to plan a comparison.")] = None,
    config: Config = DEFAULT_CONFIG,
    policy: PolicyPath = None,
    as_json: AsJson = False,
) -> None:
    """Say about how many more cases or labels would settle each undecided rule."""
    with opened(config, policy) as project:
        if project.policy.name is None:
            raise ConfigError(f"There is no release.yaml in {project.root} to plan for. Name a policy with --policy.")
        plans = _for_run(project, run, baseline) if run else _ahead(project)
    if as_json:
        say_json({"plans": [asdict(advice) for advice in plans]})
        return
    for advice in plans:
        say(one_line(f"{advice.rule_id}: {advice.text}"))
    if not plans:
        say("Every rule is decided.")


def _for_run(project: Project, name: str, baseline_name: str | None) -> list[Advice]:
    run, baseline = project.runs.find(name), project.runs.find(baseline_name) if baseline_name else None
    for one in filter(None, (run, baseline)):
        if one.status != "completed":
            raise ConfigError(f"{one.run_id} is {one.status}, so it has no figures to plan from.")
    store, policy, changes = project.store, project.policy, changes_since(project, run.run_id)
    if baseline:
        plans = plan_comparison(compare_stored(store, run, baseline, policy, changes).inputs, policy.policy)
    else:
        plans = plan_run(decide(store, run, policy, changes).inputs, policy.policy)
    return [replace(advice, text=advice.text.replace("{run}", run.run_id)) for advice in plans]


def _ahead(project: Project) -> list[Advice]:
    config, policy = project.config, project.policy.policy
    for comparing in {rule.compares for rule in policy.rules} or {False}:
        project.policy.check(config.evaluators, comparing=comparing)
    with config.at("dataset"):
        config.dataset.check()
    metadata = [to_json(case.metadata) for case in config.dataset.cases(lambda note: None)]
    layout = Layout(metadata, [])
    scopes = {rule.scope for rule in policy.rules if rule.scope}
    sizes = {scope: len(layout.slices(scope.partition("=")[0]).get(scope, ())) for scope in scopes}
    judged = [criterion for criterion, evaluator in config.evaluators.items() if evaluator.needs_validation]
    return plan_ahead(policy, len(metadata), judged, sizes)
