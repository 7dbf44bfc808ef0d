"""One LightningModule per way of training, with their networks and metrics."""
