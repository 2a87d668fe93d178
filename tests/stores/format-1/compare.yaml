version: 1
rules:
- id: no-worse
  metric: fits
  kind: non_inferiority
  margin: 0.3
