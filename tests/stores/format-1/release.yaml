version: 1
rules:
- id: fits
  metric: fits
  max_failures: 0
- id: captions
  metric: caption_ok
  min: 0.5
