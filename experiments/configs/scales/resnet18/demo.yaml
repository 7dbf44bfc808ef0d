# Tiny crops and a few epochs.
data:
  image_size: 48
  batch_size: 32
optim:
  schedule: cosine
  warmup_steps: 50
trainer:
  max_epochs: 4
