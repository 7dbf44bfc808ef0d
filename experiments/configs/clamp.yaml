# CLAMP: bare keypoint names, and one set of prompts for all images.
model:
  templates: false
  conditional: false
