"""A run: its folder, its training and its scores."""
