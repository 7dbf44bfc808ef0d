# ResNet-18 from nothing, which tells an animal's posture from the pixels of its labelled box.
model:
  family: resnet18
  task: posture
  weights: none
data:
  synthetic: pig-postures
  rendered_photos: 876
  fold: 0
  image_size: 224
  batch_size: 4
  padding: 1.0
  rotation: 0.0
  zoom: 0.0
  quarter_turns: true
optim:
  lr: 1.0e-3
  schedule: plateau
  warmup_steps: 0
trainer:
  max_epochs: 200
  check_val_every_n_epoch: 1
