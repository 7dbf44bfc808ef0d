"""Scores and predictions, laid out for people."""
