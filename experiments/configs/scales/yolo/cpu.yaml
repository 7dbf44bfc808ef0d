# YOLOv8n on small frames. In a short schedule AdamW with an update per batch gets further than the recipe's SGD.
model:
  yolo: n
data:
  image_size: 320
  batch_size: 8
optim:
  optimizer: adamw
  lr: 2.0e-3
  accumulate_to: 0
trainer:
  max_epochs: 40
  min_epoch_steps: 20
  check_val_every_n_epoch: 4
