version: 1
project: catalogue
dataset: cases.jsonl
system:
  name: thumbnailer
  version: v1
  callable: app:describe
evaluators:
- type: media_check
  criterion: fits
  max_width: 64
- type: image_matches_reference
  criterion: same_photo
  reference_field: photo
- type: rubric_judge
  criterion: caption_ok
  rubric_file: rubric.md
  media: output
  provider: openai_compatible
  base_url: http://127.0.0.1:8799/v1
  model: double
