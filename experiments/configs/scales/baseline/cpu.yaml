# The full networks on the prompt model's small crops, with a short schedule.
model:
  sigma: 1.5
data:
  image_size: 128
  batch_size: 8
  half_body: 0.0
  rotation: 10.0
  zoom: 0.2
optim:
  lr: 2.0e-3
  backbone_lr_factor: 0.5
  schedule: cosine
trainer:
  max_epochs: 14
  min_epoch_steps: 40
  check_val_every_n_epoch: 7
