"""Writes cases.jsonl and the reference pictures."""

import itertools
import json
from pathlib import Path

import scenes

HERE = Path(__file__).parent

(HERE / "references").mkdir(exist_ok=True)
with open(HERE / "cases.jsonl", "w", encoding="utf-8") as cases:
    for subject, colour, time in itertools.product(scenes.SUBJECTS, scenes.COLOURS, scenes.TIMES):
        name, prompt = f"{colour}-{subject}-{time}", f"a {colour} {subject} at {time}"
        reference = f"references/{name}.png"
        scenes.draw(prompt).save(HERE / reference, optimize=True)
        case = {
            "id": name,
            "input": {"prompt": prompt},
            "expected": {"picture": reference},
            "metadata": {"subject": subject, "time": time},
        }
        print(json.dumps(case), file=cases)
