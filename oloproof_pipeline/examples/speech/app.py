"""The system under test: it joins recorded phrases into a station announcement."""

from pathlib import Path

import numpy as np
import soundfile

from oloproof import current_case, media_file, system

VOICE = Path(__file__).parent / "voice"
RATE = 16_000
NUMBERS = ["one", "two", "three", "four", "five", "six", "seven", "eight", "nine", "ten", "eleven", "twelve"]


@system
def baseline(train):
    # Two faults: only the platform's first digit is read, and a last call is amplified until it clips.
    return announce(train, int(str(train["platform"])[0]), gain=4.0 if train["last_call"] else 1.0)


@system
def candidate(train):
    return announce(train, train["platform"], gain=1.25 if train["last_call"] else 1.0)


def announce(train, platform, gain):
    opening, link = (
        ("Last call for", "from platform") if train["last_call"] else ("The train to", "leaves from platform")
    )
    phrases = [opening, train["to"], link, NUMBERS[platform - 1]]
    samples = np.concatenate([np.pad(recording_of(phrase), (0, RATE // 20)) for phrase in phrases])
    path = current_case().output_dir / "announcement.wav"
    soundfile.write(path, np.clip(gain * samples, -1, 1), RATE)
    current_case().media(media_file(path))
    return {"text": " ".join(phrases) + "."}


def recording_of(phrase):
    samples, _ = soundfile.read(VOICE / f"{phrase.lower().replace(' ', '-')}.ogg")
    return samples
