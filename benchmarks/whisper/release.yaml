version: 1
rules:
  - {id: intelligible, metric: wer, max: 0.15}
  - {id: no-worse, metric: wer, kind: non_inferiority, margin: 0.03}
