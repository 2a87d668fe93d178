"""`build_definitions`: what a team adds to its own code location."""

import subprocess
import sys
import threading

import dagster as dg
import pytest

from oloproof import ConfigError, build_definitions
from oloproof_pipeline.assets import sensors
from oloproof_pipeline.assets.names import Names, check_names
from oloproof_pipeline.project.project import Options
from oloproof_pipeline.resources.pipelines import options_of, tags_of
from tests.support.deployed import Thumbnails
from tests.support.projects import Catalogue


@pytest.fixture
def project(tmp_path, judge):
    return Thumbnails(tmp_path / "project", judge.url)


@pytest.fixture
def instance():
    with dg.instance_for_test() as instance:
        yield instance


def test_two_projects_stand_side_by_side(project, tmp_path):
    other = Catalogue(tmp_path / "other", size=1)
    other.configure(project="Other Shop", watch=False, schedule={"cron": "0 3 * * *", "timezone": "Europe/Berlin"})
    theirs = dg.Definitions(executor=dg.multiprocess_executor)
    merged = dg.Definitions.merge(theirs, build_definitions(project.root), build_definitions(other.root))
    dg.Definitions.validate_loadable(merged)
    assert sorted(sensor.name.rpartition("_")[2] for sensor in merged.sensors) == ["labels", "labels", "media"]
    specs = merged.resolve_all_asset_specs()
    assert len(specs) == 20
    assert all(spec.description and spec.kinds and spec.metadata["dagster/column_schema"].columns for spec in specs)


def test_a_sensors_run_shows_its_work_its_failures_and_a_check_for_each_rule(project, instance):
    project.evaluate()
    project.replace("c3", seed=99)
    definitions, cursor = build_definitions(project.root), None
    for _ in range(2):
        context = dg.build_sensor_context(instance_ref=instance.get_ref(), cursor=cursor, definitions=definitions)
        tick = definitions.resolve_sensor_def("catalogue_media").evaluate_tick(context)
        cursor = tick.cursor
    (request,) = tick.run_requests
    assert request.tags["oloproof/changed"] == "thumbs/c3.png"
    instance.add_dynamic_partitions("catalogue_runs", [request.partition_key])
    job = definitions.resolve_job_def("catalogue_evaluate")
    result = job.execute_in_process(instance=instance, partition_key=request.partition_key, tags=request.tags)

    made = [event.materialization for event in result.get_asset_materialization_events()]
    shown = next(one.metadata for one in made if one.asset_key.path[-1] == "same_photo")
    counts = [shown[name].value for name in ("dagster/row_count", "rows reused", "rows computed", "pass rate")]
    assert counts == [6, 5, 1, 5 / 6]
    assert [row.data["case"] for row in shown["failing cases"].records] == ["c3"]
    checks = {check.check_name: (check.passed, check.partition) for check in result.get_asset_check_evaluations()}
    assert checks == {"fits": (True, request.partition_key), "same_photo": (False, request.partition_key)}

    instance.add_dynamic_partitions("catalogue_runs", ["typed"])
    with pytest.raises(ConfigError, match="Launch the job catalogue_new_run"):
        job.execute_in_process(instance=instance, partition_key="typed")
    assert instance.get_dynamic_partitions("catalogue_runs") == [request.partition_key]


def test_a_look_that_outlasts_its_tick_is_collected_by_a_later_one(project, monkeypatch):
    ended, looks = threading.Event(), []

    def look(pipeline, cursor):
        looks.append(cursor)
        return ended.wait()

    scan = sensors.BackgroundScan(Names("catalogue", project.root / "oloproof.yaml"), look)
    with monkeypatch.context() as patched:
        patched.setattr(sensors, "PATIENCE_S", 0.01)
        assert [scan.result("here") for _ in range(2)] == [dg.SkipReason("Still looking.")] * 2
    ended.set()
    assert (scan.result("here"), looks) == (True, ["here"])


def test_rules_whose_ids_look_alike_get_checks_of_their_own():
    names = check_names(["all-fit", "a-b", "a_b", "größe"])
    assert (names["all-fit"], len(set(names.values())), all(map(str.isascii, names.values()))) == ("all_fit", 4, True)


def test_options_travel_as_tags_and_a_mistyped_one_is_refused():
    options = Options("strict.yaml", fresh=True, rejudge=("a", "b"), max_judge_calls=0, trigger="sensor")
    assert options_of(tags_of(options)) == options
    for name, text in (("fresh", "yes"), ("fresh", '"false"'), ("rejudge", "caption_ok"), ("max_judge_calls", "true")):
        with pytest.raises(ConfigError, match=f"The tag oloproof/{name} should be"):
            options_of({f"oloproof/{name}": text})


@pytest.mark.slow
def test_a_command_loads_nothing_that_only_a_deployment_needs(project):
    script = "import sys; from oloproof_pipeline.cli.app import invoke; invoke(['run']); print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", script], cwd=project.root, capture_output=True, text=True).stdout
    assert "Gate: ALLOW" in loaded
    unwanted = {"celery", "redis", "oloproof_pipeline.assets.sensors", "oloproof_pipeline.assets.schedule"}
    assert not unwanted & set(loaded.split())
