# What a checkpoint must show against the one before, prompt by prompt.
version: 1
rules:
  - id: closer-to-the-reference
    metric: ssim
    kind: superiority

  - id: psnr-kept
    metric: psnr
    kind: non_inferiority
    margin: 1
