"""Calls that are resolved when they are reached: the run-time half of the general translation."""
