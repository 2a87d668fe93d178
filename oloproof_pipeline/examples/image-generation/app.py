"""The system under test. It stands in for an image model: it draws the prompt, and spoils it as a checkpoint would."""

import zlib

import numpy as np
import scenes
from PIL import Image, ImageFilter

from oloproof import current_case, media_file, system

CHECKPOINTS = {
    # Stopped early: every picture is blurred and grainy.
    "ck1": {"blur": 1.6, "grain": 12, "collapses": 0},
    "ck2": {"blur": 0.4, "grain": 1.5, "collapses": 0},
    # Trained too long: it is the sharpest, but half its night scenes collapse into noise.
    "ck3": {"blur": 0, "grain": 1, "collapses": 0.5},
}


@system
def generate(case):
    current = current_case()
    checkpoint = CHECKPOINTS[current.config["checkpoint"]]
    # Each replicate of a prompt gets a seed of its own.
    seed = zlib.crc32(case["prompt"].encode()) + current.replicate
    random = np.random.RandomState(seed % 2**32)
    collapsed = "night" in case["prompt"] and random.uniform() < checkpoint["collapses"]

    picture = scenes.draw(case["prompt"]).filter(ImageFilter.GaussianBlur(checkpoint["blur"]))
    grain = 70 if collapsed else checkpoint["grain"] * random.uniform(0.7, 1.3)
    pixels = np.asarray(picture) + random.normal(0, grain, (scenes.SIZE, scenes.SIZE, 3))

    path = current.output_dir / "render.png"
    Image.fromarray(pixels.round().clip(0, 255).astype(np.uint8)).save(path)
    current.media(media_file(path))
    return {"seed": seed}
