# What the candidate must show against the baseline, case by case.
version: 1
rules:
  - id: more-thumbnails-fit
    metric: thumbnail_fits
    kind: superiority

  - id: more-colours-right
    metric: caption_colour
    kind: superiority
