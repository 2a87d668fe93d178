"""The benchmark's project: N distinct JPEG photos, their thumbnails, two checks and a judge.

The system only records files that exist already, so a timing is of the evaluation and not of an application.
The folder uses nothing that the Oloproof package lacks.
"""

import json
import random
from collections.abc import Iterable
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np
import yaml
from PIL import Image, ImageDraw

Size = tuple[int, int]

PHOTO: Size = (1024, 768)
SMALL: Size = (96, 72)
THUMBNAIL: Size = (256, 256)

SYSTEM = """\
from pathlib import Path

from oloproof import current_case, media_file


def list_product(product):
    photo = Path(__file__).parent / product["photo"]
    thumbnail = Path(__file__).parent / product["photo"].replace("full", "small")
    current_case().media([media_file(photo, role="input"), media_file(thumbnail)])
    return {"caption": "Item " + photo.stem}
"""


def draw_photos(root: Path, numbers: Iterable[int], size: Size = PHOTO, edition: int = 0) -> None:
    with ProcessPoolExecutor() as pool:
        for _ in pool.map(partial(_draw, root, size, edition), numbers, chunksize=50):
            pass


def write_project(root: Path, cases: int, judge_url: str, concurrency: int = 16) -> None:
    """The files beside the photos. It takes the first `cases` of those that are drawn."""
    rows = ({"id": f"item-{n}", "input": {"photo": _photo(n)}, "expected": {"photo": _photo(n)}} for n in range(cases))
    (root / "cases.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    (root / "shop.py").write_text(SYSTEM)
    limits = {"kind": "image", "formats": ["jpeg"], "max_width": THUMBNAIL[0], "max_height": THUMBNAIL[1]}
    model = {"provider": "openai_compatible", "model": "timing", "base_url": judge_url, "media": "output"}
    suite = {
        "version": 1,
        "project": "shop",
        "dataset": "cases.jsonl",
        "concurrency": {"system": 8, "judge": concurrency},
        "system": {"name": "shop", "version": "1", "callable": "shop:list_product", "records": ["media/v1"]},
        "evaluators": [
            {"type": "media_check", "criterion": "small", **limits},
            {"type": "image_matches_reference", "criterion": "alike", "reference_field": "photo", "max_distance": 10},
            {"type": "rubric_judge", "criterion": "apt", "rubric_text": "The caption suits the picture.", **model},
        ],
    }
    rules = [{"id": name, "metric": name, "kind": "observed_count", "max_failures": 0} for name in ("small", "alike")]
    (root / "oloproof.yaml").write_text(yaml.safe_dump(suite, sort_keys=False))
    (root / "release.yaml").write_text(yaml.safe_dump({"version": 1, "rules": rules}, sort_keys=False))


def _photo(number: int) -> str:
    return f"full/{number // 1000}/{number}.jpg"


def _colour(pick: random.Random) -> tuple[int, ...]:
    """Well exposed: a picture with much clipped colour takes the full decode (docs/performance.md)."""
    return tuple(pick.randrange(20, 236) for _ in range(3))


def _draw(root: Path, size: Size, edition: int, number: int) -> None:
    """Soft-edged shapes under sensor noise, which JPEG stores at about a photograph's size."""
    pick = random.Random(f"{edition}/{number}")
    sketch = Image.new("RGB", (64, 48), _colour(pick))
    pen = ImageDraw.Draw(sketch)
    for _ in range(14):
        left, top = pick.randrange(-8, 60), pick.randrange(-8, 44)
        box = (left, top, left + pick.randrange(8, 32), top + pick.randrange(8, 28))
        pick.choice((pen.ellipse, pen.rectangle))(box, fill=_colour(pick))
    noise = np.random.default_rng(pick.getrandbits(64)).integers(-12, 13, (size[1], size[0], 1), dtype=np.int16)
    scene = np.asarray(sketch.resize(size, Image.Resampling.BILINEAR))
    picture = Image.fromarray((scene + noise).clip(0, 255).astype(np.uint8))
    for name in (_photo(number), _photo(number).replace("full", "small")):
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        picture.save(root / name, quality=85)
        picture.thumbnail(THUMBNAIL)
