# Dynamic conditional prompts: every switch on. The settings' defaults are the published recipe.
model:
  templates: true
  conditional: true
  context_length: 8
  attention: true
  spatial_loss: true
  feature_loss: true
