# What one run must show before it ships.
version: 1
rules:
  - id: every-thumbnail-fits
    metric: thumbnail_fits
    max_failures: 0

  # The lower end of the 95% interval must reach `min`.
  - id: product-kept
    metric: same_product
    min: 0.75

  - id: colour-named
    metric: caption_colour
    min: 0.75
