# A pairwise judge, for `oloproof prefer`. This one is the stand-in that `python judge.py` serves.
criterion: looks_better
provider: openai_compatible
base_url: http://127.0.0.1:8798/v1
model: grain-meter
media: output
reads: [input]
rubric_text: Prefer the picture that shows the prompt more cleanly, with less grain and blur.
