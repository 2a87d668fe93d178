# The candidate: both faults are mended.
version: 1
project: video-previews
dataset: cases.jsonl

system:
  name: previewer
  version: candidate
  callable: app:candidate
  records: [media/v1]

evaluators:
  - type: media_check
    criterion: preview_fits
    formats: [mp4]
    max_width: 256
    max_bytes: 200000

  - type: video_check
    criterion: plays_with_sound
    has_audio: true
    min_frame_rate: 15
    max_black_s: 0.2
    max_frozen_s: 0.5

  - type: video_matches_reference
    criterion: same_picture
    reference_field: clip

  - type: audio_matches_reference
    criterion: same_sound
    reference_field: clip

slices: [metadata.container, metadata.rate]
