"""Runs a function on kinds instead of values, and writes down the numerical work that is left."""
