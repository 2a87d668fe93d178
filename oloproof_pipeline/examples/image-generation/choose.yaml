# What a checkpoint must show in a blind comparison with the one before.
version: 1
rules:
  - id: preferred
    metric: looks_better
    kind: superiority
