# An overlay for the prompt model: cheaper steps, spent on larger and tighter crops. It was chosen at the cpu scale.
model:
  conditioned_blocks: 2
data:
  padding: 1.1
scales:
  cpu:
    model: {image_blocks: 9, frozen_blocks: 4}
    data: {image_size: 192, batch_size: 4, zoom: 0.1}
    optim: {betas: [0.8, 0.95]}
    trainer: {max_epochs: 6, min_epoch_steps: 80, check_val_every_n_epoch: 3}
