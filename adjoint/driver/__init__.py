"""Runs the passes in order, caches what they make, and loads it. Begin with `passes`, which lists them."""
