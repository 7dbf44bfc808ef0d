# A tenth of the epochs, at ten times the rate.
optim:
  lr: 1.0e-3
  schedule: cosine
trainer:
  max_epochs: 20
  check_val_every_n_epoch: 2
