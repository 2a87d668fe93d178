"""Make the voice's phrases, the approved recordings and cases.jsonl: python make_recordings.py (needs espeak-ng)"""

import io
import json
import subprocess
from pathlib import Path

import numpy as np
import soundfile
from scipy.signal import resample_poly

HERE = Path(__file__).parent
RATE = 16_000
NUMBERS = ["one", "two", "three", "four", "five", "six", "seven", "eight", "nine", "ten", "eleven", "twelve"]
# Destination, platform, and whether it is a last call.
TRAINS = [
    ("London", 1, False),
    ("Paris", 4, False),
    ("Berlin", 12, False),
    ("Madrid", 7, True),
    ("Vienna", 2, False),
    ("London", 10, False),
    ("Paris", 9, True),
    ("Berlin", 3, False),
    ("Madrid", 5, False),
    ("Vienna", 11, False),
    ("London", 6, True),
    ("Paris", 8, False),
    ("Berlin", 2, True),
    ("Madrid", 12, False),
    ("Vienna", 1, True),
    ("Paris", 5, False),
]
# An interval needs more cases than a rule of no failures does.
TRAINS += [
    (city, platform, False)
    for city, platforms in {
        "London": (2, 3, 7, 9, 11),
        "Paris": (1, 6, 7, 10, 12),
        "Berlin": (4, 5, 8, 9, 11),
        "Madrid": (1, 3, 6, 8, 10),
        "Vienna": (3, 4, 6, 9),
    }.items()
    for platform in platforms
]


def speak(phrase):
    command = ["espeak-ng", "-v", "en-gb", "-s", "150", "--stdout", phrase]
    samples, rate = soundfile.read(io.BytesIO(subprocess.run(command, capture_output=True, check=True).stdout))
    return 0.7 * resample_poly(np.trim_zeros(samples), RATE, rate)


def save(name, samples):
    (HERE / name).parent.mkdir(exist_ok=True)
    soundfile.write(HERE / name, samples, RATE, "OPUS", compression_level=0.92)


def main():
    lines, voice = [], {}
    for number, (city, platform, last_call) in enumerate(TRAINS, 1):
        opening = "Last call for" if last_call else "The train to"
        phrases = [opening, city, "from platform" if last_call else "leaves from platform", NUMBERS[platform - 1]]
        voice |= {phrase: speak(phrase) for phrase in phrases if phrase not in voice}
        approved = f"approved/a{number:02}.ogg"
        save(approved, np.concatenate([np.pad(voice[phrase], (0, RATE // 20)) for phrase in phrases]))
        case = {
            "id": f"a{number:02}",
            "input": {"to": city, "platform": platform, "last_call": last_call},
            "expected": {"text": " ".join(phrases) + ".", "recording": approved},
            "metadata": {"call": "last" if last_call else "routine", "platform": "10-12" if platform > 9 else "1-9"},
        }
        lines.append(json.dumps(case) + "\n")
    for phrase, samples in voice.items():
        save(f"voice/{phrase.lower().replace(' ', '-')}.ogg", samples)
    (HERE / "cases.jsonl").write_text("".join(lines), encoding="utf-8")


if __name__ == "__main__":
    main()
