# YOLOv8x-pose-p6 from COCO weights, for the keypoints of all animals in a frame.
model:
  family: yolo
  task: keypoints
  yolo: x-p6
  weights: coco
data:
  synthetic: pig-keypoints
  rendered_photos: 1160
  image_size: 640
  batch_size: 16
  rotation: 0.0
  color: 1.0
optim:
  optimizer: sgd
  lr: 0.01
  weight_decay: 5.0e-4
  schedule: linear
  warmup_epochs: 3
  clip: 10.0
trainer:
  max_epochs: 400
  patience: 50
  check_val_every_n_epoch: 1
