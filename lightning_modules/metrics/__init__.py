"""Pure functions over labels and predictions."""
