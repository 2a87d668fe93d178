"""Two projects for the pages: one in which the case that matters is hard to find, and one with scores."""

import re
from html import unescape

from PIL import Image

from tests.support.projects import Folder

LONG = "catalogue/spring-2026/product-photography/studio-lighting/item-{:03}/front-view-on-white-background"
SEASON = "the spring and summer collection of the northern warehouse, for the {} aisle, as photographed"


class Shop(Folder):
    """`wording` fails 110 cases, which its rule tolerates. `fits` blocks on the last three, each of eight files.

    Only the seventh of those files is too wide, and only once `wide` is configured.
    """

    size = 130
    blocking = (LONG.format(127), LONG.format(128), LONG.format(129))

    def __init__(self, root):
        super().__init__(root)
        for number in range(8):
            Image.new("RGB", (20, 20), (30 * number, 90, 160)).save(self.root / f"view-{number}.png")
        (self.root / "wide").mkdir()
        Image.new("RGB", (77, 20), "red").save(self.root / "wide/view-6.png")
        clear = Image.new("RGBA", (20, 20), (0, 0, 0, 0))
        clear.paste("white", (5, 5, 15, 15))
        clear.save(self.root / "clear.png")
        app = """
            from oloproof import current_case, media_file

            def make(case):
                files = [f"view-{number}.png" for number in range(8)] if case["number"] >= 127 else ["clear.png"]
                if len(files) == 8 and current_case().config["wide"]:
                    files[6] = "wide/view-6.png"
                current_case().media([media_file(file) for file in files])
                return {"caption": f"{'poor' if case['number'] < 110 else 'good'} caption {case['number']}"}
        """
        self.write("app.py", app)
        cases = [
            {
                "id": LONG.format(number),
                "input": {"number": number, "brief": 'Große "Café" sign' if number == 57 else "a plain item"},
                "metadata": {"season": SEASON.format(("east", "west")[number % 2])},
            }
            for number in range(self.size)
        ]
        self.write("cases.jsonl", cases)
        evaluators = [
            {"type": "regex", "criterion": "wording", "pattern": "good", "field": "caption"},
            {"type": "media_check", "criterion": "fits", "max_width": 64},
        ]
        system = {"name": "shop", "callable": "app:make", "config": {"wide": False}}
        suite = {"project": "shop", "dataset": "cases.jsonl", "system": system, "evaluators": evaluators}
        self.write("oloproof.yaml", suite | {"slices": ["metadata.season"]})
        rules = [
            {"id": "tolerant", "metric": "wording", "max_failures": 200},
            {"id": "strict", "metric": "fits", "max_failures": 0},
        ]
        self.write("release.yaml", {"rules": rules})

    def with_two_runs(self):
        self.evaluate(tags=("main",))
        self.evaluate(overrides=("system.config.wide=true",))
        return self


class Scribe(Folder):
    """Six cases, three times each, with a score, an error rate and classes. All its content holds `secret`.

    With `drop` configured, the score of case n falls by n tenths. `s2` passes in some replicates only.
    """

    def __init__(self, root):
        super().__init__(root)
        app = """
            from oloproof import current_case, evaluator

            def hear(case):
                number, call = case["number"], current_case()
                quality = 9 - (number if call.config["drop"] else 0) - (3 if (number, call.replicate) == (2, 1) else 0)
                text = "the secret quack fox" if number == 4 else "the secret quick brown fox"
                return {"text": text, "label": "secret-cat" if number < 4 else "secret-dog", "quality": quality / 10}

            @evaluator(criterion="quality", value_type="score", score_range=(0, 1))
            def quality(case):
                return case.output["quality"]
        """
        self.write("app.py", app)
        cases = [
            {
                "id": f"s{number}",
                "input": {"number": number},
                "expected": {
                    "text": "the secret quick brown fox",
                    "label": "secret-cat" if number < 3 else "secret-dog",
                },
            }
            for number in range(6)
        ]
        self.write("cases.jsonl", cases)
        evaluators = [
            {
                "type": "python",
                "criterion": "quality",
                "callable": "app:quality",
                "deterministic": True,
                "pass_at_least": 0.55,
            },
            {"type": "error_rate", "criterion": "wer", "field": "text", "expected_field": "text"},
        ]
        system = {"name": "scribe", "callable": "app:hear", "config": {"drop": False}}
        suite = {"project": "scribe", "dataset": "cases.jsonl", "system": system, "evaluators": evaluators}
        latency = {"id": "p50", "type": "quantile", "source": "latency_ms", "quantile": 0.5}
        more = {"replicates": 3, "slices": ["expected.label", "output.label"], "metrics": [latency]}
        self.write("oloproof.yaml", suite | more)
        rules = [{"id": "good", "metric": "quality", "min": 0.65}, {"id": "few-errors", "metric": "wer", "max": 0.3}]
        self.write("release.yaml", {"rules": rules})

    def with_two_runs(self):
        self.evaluate(tags=("main",))
        self.evaluate(overrides=("system.config.drop=true",))
        return self


def text_of(html):
    """What a person reads of a page, on one line."""
    visible = re.sub(r"<(style|title)>.*?</\1>", "", html, flags=re.DOTALL)
    return " ".join(unescape(re.sub(r"<[^>]+>", " ", visible)).split())


def gallery_ids(reply):
    assert reply.status_code == 200, reply.text
    return [unescape(name) for name in re.findall(r'<li class="card">\s*<a href="[^"]*" title="([^"]*)"', reply.text)]


def pair_ids(reply):
    assert reply.status_code == 200, reply.text
    return re.findall(r'data-change="\w+">\s*<header class="row">\s*<h3>(.*?)</h3>', reply.text)
