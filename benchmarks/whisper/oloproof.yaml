version: 1
project: whisper
dataset: clips

system:
  name: whisper
  callable: app:transcribe
  config: {model: openai/whisper-tiny}
  timeout_s: 600

evaluators:
  - {type: error_rate, criterion: wer, normalise: english}

concurrency: {system: 1}
