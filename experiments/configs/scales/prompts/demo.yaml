# The real code on tiny, randomly initialised towers.
model:
  clip: tiny
  weights: none
  drop_path: 0.0
  reader_width: 32
  head_channels: 48
  sigma: 1.5
data:
  image_size: 64
  batch_size: 16
  padding: 1.1
  half_body: 0.0
  rotation: 5.0
  zoom: 0.05
optim:
  lr: 3.0e-3
  schedule: cosine
trainer:
  max_epochs: 8
  check_val_every_n_epoch: 2
