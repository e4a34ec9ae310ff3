"""Steps through a function's IR. Begin with `statements`; `calls` decides what becomes of each call."""
