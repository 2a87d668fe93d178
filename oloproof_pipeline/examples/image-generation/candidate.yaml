# The candidate: a later checkpoint.
version: 1
project: image-generation
dataset: cases.jsonl

system:
  name: painter
  callable: app:generate
  config: {checkpoint: ck2}
  records: [media/v1]

replicates: 3

evaluators:
  - type: image_similarity
    criterion: ssim
    reference_field: picture
    score_range: [0, 1]
    pass_at_least: 0.8

  - type: image_similarity
    criterion: psnr
    method: psnr
    reference_field: picture

slices: [metadata.time]
