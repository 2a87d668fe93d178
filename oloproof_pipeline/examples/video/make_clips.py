"""Animate the 12 uploads, each with its own tune, and write cases.jsonl: python make_clips.py"""

import colorsys
import json
import math
import random
from pathlib import Path

import av
import numpy as np
from PIL import Image, ImageDraw, ImageOps

HERE = Path(__file__).parent
WIDTH, HEIGHT, SECONDS, RATE = 384, 216, 2, 48_000
CODECS = {
    "mp4": ("libx264", {"crf": "30"}, "aac"),
    "webm": ("libvpx-vp9", {"crf": "42", "b": "0"}, "libopus"),
}
UPLOADS = [("mp4", 24), ("webm", 24), ("mp4", 30), ("mp4", 24), ("mp4", 15), ("mp4", 24)] * 2


def tint(hue, lightness, saturation=0.55):
    return tuple(round(255 * level) for level in colorsys.hls_to_rgb(hue % 1, lightness, saturation))


def picture(seed, time_s):
    """A balloon that rises over passing hills."""
    chance, hue = random.Random(seed), seed * 0.382
    width, height = 2 * WIDTH, 2 * HEIGHT
    image = ImageOps.colorize(
        Image.linear_gradient("L").resize((width, height)), tint(hue, 0.68), tint(hue + 0.12, 0.97)
    )
    pen = ImageDraw.Draw(image)
    pen.circle((chance.uniform(0.1, 0.9) * width, chance.uniform(0.15, 0.35) * height), 40, fill=(255, 248, 222))
    for depth in (1, 2, 3):
        phase, length = chance.uniform(0, 7), chance.uniform(70, 150)
        ridge = [
            (x, height * (0.42 + 0.14 * depth) + 34 * math.sin(phase + (x + 45 * depth * time_s) / length))
            for x in range(0, width + 8, 8)
        ]
        pen.polygon([*ridge, (width, height), (0, height)], fill=tint(hue, 0.7 - 0.16 * depth, 0.35))
    x, y = chance.uniform(0.15, 0.55) * width + 90 * time_s, 0.5 * height - 55 * time_s
    pen.line([(x - 34, y + 30), (x - 9, y + 70), (x + 9, y + 70), (x + 34, y + 30)], fill=(70, 56, 50), width=2)
    pen.rounded_rectangle((x - 11, y + 68, x + 11, y + 84), 4, fill=(122, 84, 56))
    for half, paint in ((48, tint(hue + 0.5, 0.5, 0.75)), (30, (252, 250, 244)), (12, tint(hue + 0.5, 0.5, 0.75))):
        pen.ellipse((x - half, y - 54, x + half, y + 50), fill=paint)
    return image.reduce(2)


def tune(seed):
    """Eight plucked notes of a pentatonic scale."""
    time_s = np.arange(SECONDS * RATE // 8) / RATE
    envelope = np.minimum(time_s * 200, 1) * np.exp(-14 * time_s)
    notes = []
    for step in random.Random(seed).choices([0, 2, 4, 7, 9, 12, 14, 16], k=8):
        angle = 2 * np.pi * 262 * 2 ** (step / 12) * time_s
        notes.append(envelope * sum(0.3 / overtone * np.sin(overtone * angle) for overtone in (1, 2, 3, 4)))
    return np.concatenate(notes).astype(np.float32)


def write_clip(path, seed, fps):
    video_codec, options, audio_codec = CODECS[path.suffix[1:]]
    with av.open(path, "w") as container:
        video = container.add_stream(video_codec, fps, options, width=WIDTH, height=HEIGHT)
        audio = container.add_stream(audio_codec, RATE, layout="mono", bit_rate=32_000)
        for index in range(SECONDS * fps):
            container.mux(video.encode(av.VideoFrame.from_image(picture(seed, index / fps))))
        sound = av.AudioFrame.from_ndarray(tune(seed).reshape(1, -1), "flt", "mono")
        sound.sample_rate, sound.pts = RATE, 0
        container.mux([*video.encode(), *audio.encode(sound), *audio.encode()])


def main():
    (HERE / "uploads").mkdir(exist_ok=True)
    lines = []
    for number, (container, fps) in enumerate(UPLOADS, 1):
        upload = f"uploads/v{number:02}.{container}"
        write_clip(HERE / upload, number, fps)
        metadata = {"container": container, "rate": f"{fps} fps"}
        case = {"id": f"v{number:02}", "input": {"clip": upload}, "expected": {"clip": upload}, "metadata": metadata}
        lines.append(json.dumps(case) + "\n")
    (HERE / "cases.jsonl").write_text("".join(lines), encoding="utf-8")


if __name__ == "__main__":
    main()
