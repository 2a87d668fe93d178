# What one run must show before it ships. Each limit is in its metric's own unit.
version: 1
rules:
  - id: close-to-the-reference
    metric: ssim
    min: 0.8

  - id: little-noise
    metric: psnr
    min: 33

  - id: no-bad-render
    metric: ssim.pass_rate
    max_failures: 0
