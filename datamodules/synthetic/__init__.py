"""Rendered data sets, for trying the suite with no download."""
