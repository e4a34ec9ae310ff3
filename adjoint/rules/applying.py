"""Functions that apply another function."""
