# The real code on narrow, randomly initialised networks.
model:
  weights: none
  narrow: true
  head_channels: 48
  sigma: 1.5
data:
  image_size: 64
  batch_size: 8
  padding: 1.1
  half_body: 0.0
  rotation: 5.0
  zoom: 0.05
optim:
  lr: 5.0e-3
  schedule: cosine
trainer:
  max_epochs: 1
