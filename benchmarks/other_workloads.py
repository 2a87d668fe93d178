"""Projects that each press on one limit: waiting, the processor, the size of outputs, and the number of cases."""

import json
from collections.abc import Iterable
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any

import av
import numpy as np
import yaml
from PIL import Image

WAITING = """\
import time


def answer(case):
    time.sleep({delay_s})
    return {{"text": "Item " + case["name"]}}
"""
LARGE = """\
import base64
import os


def answer(case):
    return {"text": base64.b64encode(os.urandom(825_000)).decode()}
"""
QUICK = """\
def answer(case):
    return {"text": "Item " + case["name"]}
"""
HAS_TEXT = {"type": "regex", "criterion": "has_text", "field": "text", "pattern": "."}
PNG_SIDE = 1024
VIDEO_SIZE, VIDEO_FRAMES = (640, 360), 48


def write_text_project(root: Path, cases: int, source: str, judge_url: str | None = None) -> Path:
    """The system is `source`, and one check reads its text. With `judge_url`, so does a judge, 8 at once."""
    root.mkdir()
    (root / "app.py").write_text(source)
    judge = {"type": "rubric_judge", "criterion": "apt", "rubric_text": "The text names an item."}
    judge |= {"provider": "openai_compatible", "model": "timing", "base_url": judge_url or ""}
    system = {"name": "app", "version": "1", "callable": "app:answer"}
    rows = ({"id": f"item-{n}", "input": {"name": str(n)}} for n in range(cases))
    return _write(root, rows, system, [HAS_TEXT, *([judge] if judge_url else [])])


def write_picture_project(root: Path, cases: int) -> Path:
    """PNGs that were made elsewhere, each checked and matched with a reference."""
    match = {"type": "image_matches_reference", "criterion": "alike", "reference_field": "file"}
    check = {"type": "media_check", "criterion": "whole", "max_width": PNG_SIDE}
    return _write_media_project(root, cases, "png", [check, match])


def write_video_project(root: Path, cases: int) -> Path:
    match = {"type": "video_matches_reference", "criterion": "alike", "reference_field": "file"}
    check = {"type": "video_check", "criterion": "whole", "min_frame_rate": 1}
    return _write_media_project(root, cases, "mp4", [check, match])


def _write_media_project(root: Path, cases: int, suffix: str, evaluators: list[dict[str, Any]]) -> Path:
    for folder in ("made", "references"):
        (root / folder).mkdir(parents=True)
    with ProcessPoolExecutor() as pool:
        list(pool.map(partial(_make, root, suffix), range(cases)))
    rows = ({"id": str(n), "input": {}, "expected": {"file": f"references/{n}.{suffix}"}} for n in range(cases))
    return _write(root, rows, {"files": {"output": f"made/{{id}}.{suffix}"}}, evaluators)


def _write(root: Path, rows: Iterable[Any], system: dict[str, Any], evaluators: list[dict[str, Any]]) -> Path:
    with (root / "cases.jsonl").open("w") as file:
        file.writelines(json.dumps(row) + "\n" for row in rows)
    suite = {"version": 1, "project": "bench", "dataset": "cases.jsonl", "concurrency": {"system": 8, "judge": 8}}
    checks = [entry["criterion"] for entry in evaluators if entry["type"] != "rubric_judge"]
    rules = [{"id": name, "metric": name, "kind": "observed_count", "max_failures": 0} for name in checks]
    (root / "oloproof.yaml").write_text(yaml.safe_dump(suite | {"system": system, "evaluators": evaluators}))
    (root / "release.yaml").write_text(yaml.safe_dump({"version": 1, "rules": rules}))
    return root


def _make(root: Path, suffix: str, number: int) -> None:
    """The reference has the same content and other bytes, so that both are decoded."""
    random = np.random.default_rng(number)
    sketch = Image.fromarray(random.integers(20, 236, (9, 9, 3), dtype=np.uint8))
    made = root / "made" / f"{number}.{suffix}"
    if suffix == "png":
        scene = np.asarray(sketch.resize((PNG_SIDE, PNG_SIDE), Image.Resampling.BICUBIC))
        noisy = (scene + random.integers(-6, 7, (PNG_SIDE, PNG_SIDE, 1))).clip(0, 255).astype(np.uint8)
        Image.fromarray(noisy).save(made, compress_level=1)
    else:
        _film(made, np.asarray(sketch.resize(VIDEO_SIZE, Image.Resampling.BICUBIC)))
    (root / "references" / made.name).write_bytes(made.read_bytes() + b"\0\0\0\x08free")


def _film(path: Path, scene: np.ndarray) -> None:
    with av.open(path, "w") as container:
        stream = container.add_stream("libx264", rate=24, options={"preset": "veryfast"})
        stream.width, stream.height = VIDEO_SIZE
        for frame in range(VIDEO_FRAMES):
            container.mux(stream.encode(av.VideoFrame.from_ndarray(np.roll(scene, 5 * frame, axis=1), format="rgb24")))
        container.mux(stream.encode())
