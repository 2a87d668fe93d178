# What one run must show before it ships.
version: 1
rules:
  - id: every-preview-fits
    metric: preview_fits
    max_failures: 0

  - id: every-preview-plays
    metric: plays_with_sound
    max_failures: 0

  - id: picture-kept
    metric: same_picture
    max_failures: 0

  - id: sound-kept
    metric: same_sound
    max_failures: 0
