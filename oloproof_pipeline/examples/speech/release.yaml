# What one run must show before it ships.
version: 1
rules:
  - id: every-file-plays
    metric: playable
    max_failures: 0

  - id: nothing-distorted
    metric: clean_sound
    max_failures: 0

  - id: right-words
    metric: as_approved
    max_failures: 0

  # These two are scores. A rule passes only if the whole interval is within its limit.
  - id: few-wrong-words
    metric: wording
    max: 0.1

  - id: not-too-loud
    metric: loudness
    max: -20
