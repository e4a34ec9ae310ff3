"""Steps through a function's IR. `statements` is the loop, and `calls` decides what becomes of each call."""
