"""Projects whose system is configured rather than written."""

import json

from tests.support.projects import Folder

AWKWARD = [
    'say "hi" it\'s',
    "$(touch made) `id` ; | &",
    "{id} {config.x} {{",
    "../../up",
    "--help",
    "@photo.png",
    "é\n*",
]


def project_of(root, system, inputs, **keys):
    """`inputs` are by case id."""
    folder = Folder(root)
    folder.write("cases.jsonl", [{"id": name, "input": value} for name, value in inputs.items()])
    check = {"type": "media_check", "criterion": "ok", "max_width": 64}
    folder.write(
        "oloproof.yaml", {"project": "p", "dataset": "cases.jsonl", "system": system, "evaluators": [check]} | keys
    )
    return folder


def results(folder, column=None, **options):
    """A new run's output or error code, or else `column`, by case id."""
    run_id = folder.evaluate(**options).run_id
    rows = folder.sql(f"SELECT case_id, output, error_code, {column or 1} FROM outputs WHERE run_id = ?", run_id)
    return {name: value if column else code or json.loads(output) for name, output, code, value in rows}


def media_of(folder):
    latest = "run_id = (SELECT max(run_id) FROM runs)"
    return folder.sql(f"SELECT case_id, role, name FROM media WHERE {latest} ORDER BY ALL")
