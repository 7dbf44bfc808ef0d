# Small crops and a short schedule.
model:
  balance_classes: true
  turn_test: true
data:
  image_size: 64
  batch_size: 32
  zoom: 0.1
optim:
  schedule: cosine
  warmup_steps: 50
trainer:
  max_epochs: 20
  min_epoch_steps: 25
  # The rate has settled only at the end. A few val frames would pick an early epoch by luck.
  check_val_every_n_epoch: 20
