# An image-only heatmap model. Each backbone brings its published pretraining, rate and weight decay.
model:
  family: baseline
  backbone: resnet50
  weights: auto
