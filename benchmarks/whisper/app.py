"""Whisper, as the system under test. Needs torch and transformers."""

from functools import cache

import soundfile
from scipy.signal import resample_poly
from transformers import AutoProcessor, WhisperForConditionalGeneration

from oloproof import current_case, media_file

RATE = 16_000


@cache
def load(name):
    return AutoProcessor.from_pretrained(name), WhisperForConditionalGeneration.from_pretrained(name)


def transcribe(case):
    processor, model = load(current_case().config["model"])
    samples, rate = soundfile.read(case["file"])
    features = processor(resample_poly(samples, RATE, rate), sampling_rate=RATE, return_tensors="pt").input_features
    tokens = model.generate(features, language="en", task="transcribe", num_beams=1)
    current_case().media(media_file(case["file"], role="input"))
    return {"text": processor.batch_decode(tokens, skip_special_tokens=True)[0].strip()}
