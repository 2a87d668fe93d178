# The baseline: 320 px thumbnails, captioned by the colour of the centre pixel.
version: 1
project: product-photos
dataset: cases.jsonl

system:
  name: thumbnailer
  version: baseline
  callable: app:baseline
  records: [media/v1]

evaluators:
  - type: media_check
    criterion: thumbnail_fits
    formats: [png, jpeg]
    max_width: 256
    max_height: 256

  - type: image_matches_reference
    criterion: same_product
    reference_field: photo

  - type: rubric_judge
    criterion: caption_colour
    provider: openai_compatible
    base_url: http://127.0.0.1:8799/v1  # the stand-in: python judge.py
    model: pixel-counter
    rubric_file: rubric.md
    media: output
    reads: [input, output]  # not `expected`, which holds the answer

slices: [metadata.design]
