# The baseline: it clips last calls, and misreads platforms above 9.
version: 1
project: announcements
dataset: cases.jsonl

system:
  name: announcer
  version: baseline
  callable: app:baseline
  code_paths: [voice/*.ogg]  # a changed phrase is a changed system
  records: [media/v1]

evaluators:
  - type: media_check
    criterion: playable
    formats: [wav]
    min_duration_s: 2
    max_duration_s: 6

  - type: audio_check
    criterion: clean_sound
    min_sample_rate: 16000
    min_loudness_lufs: -27
    max_loudness_lufs: -18
    max_clipped_fraction: 0
    max_silence_s: 0.5

  - type: audio_matches_reference
    criterion: as_approved
    reference_field: recording

  - type: error_rate
    criterion: wording
    field: text
    normalise: english

metrics:
  - {id: loudness, type: mean, source: clean_sound.loudness_lufs, range: [-40, -5], unit: LUFS, better: lower}

slices: [metadata.call, metadata.platform]
