# YOLOv8n from nothing, on small frames.
model:
  yolo: n
  weights: none
data:
  image_size: 192
  batch_size: 8
  mosaic: 0.0
  zoom: 0.15
  color: 0.0
optim:
  optimizer: adamw
  lr: 3.0e-3
  accumulate_to: 0
trainer:
  max_epochs: 18
  check_val_every_n_epoch: 6
