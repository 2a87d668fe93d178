"""Projects of a few lines, with one criterion called `ok`."""

from tests.support.projects import Folder

NO_FAILURES = {"version": 1, "rules": [{"id": "ok", "metric": "ok", "max_failures": 0}]}
SAYS_GOOD = {"type": "regex", "criterion": "ok", "pattern": "good"}


def project(root, app, cases, evaluator=SAYS_GOOD, policy=NO_FAILURES, **system):
    folder = Folder(root)
    folder.write("app.py", app)
    folder.write("cases.jsonl", cases)
    suite = {"version": 1, "project": "p", "dataset": "cases.jsonl", "evaluators": [evaluator]}
    folder.write("oloproof.yaml", suite | {"system": {"name": "s", "callable": "app:f", **system}})
    folder.write("release.yaml", policy)
    return folder


def code(folder, config="oloproof.yaml", **options):
    return folder.evaluate(config, **options).report.outcome.exit_code


def ok(result):
    assert result.code == 0, result.out + result.err


def echoes(texts):
    return [{"id": name, "input": {"text": f"{name} {text}"}} for name, text in texts.items()]


def judged(root, server, texts, policy):
    """The judge passes whatever does not say `bad`."""
    server.decide = lambda request: "bad" not in request.output
    judge = {"type": "rubric_judge", "criterion": "ok", "rubric_text": "Be good.", "provider": "openai_compatible"}
    judge |= {"base_url": server.url, "model": "m"}
    return project(root, "def f(case): return case['text']", echoes(texts), judge, policy)


def validated(root, server, policy=NO_FAILURES, bad=10):
    texts = {f"g{n}": "good" for n in range(10)} | {f"b{n}": "bad" for n in range(bad)}
    folder = judged(root, server, texts, policy)
    folder.evaluate()
    ok(folder.cli("labels", "import", folder.label("ok", lambda name: name[0] == "g")))
    ok(folder.cli("evaluators", "validate", "ok", "--by", "me"))
    return folder
