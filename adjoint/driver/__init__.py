"""Runs the passes in order, caches what they make, and loads it."""
