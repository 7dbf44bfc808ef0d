# An MLP that tells an animal's posture from its labelled keypoints.
model:
  family: mlp
  task: posture
  weights: none
data:
  synthetic: pig-postures
  rendered_photos: 876
  fold: 0
optim:
  lr: 1.0e-4
  milestones: []
  warmup_steps: 0
trainer:
  max_epochs: 200
  min_epoch_steps: 100
  check_val_every_n_epoch: 1
  precision: 32-true
