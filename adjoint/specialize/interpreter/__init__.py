"""Steps through a function's IR. `calls` decides what becomes of each call, and defines the `Specialiser`.

Each file's class extends the one before: `statements`, `catching`, `inlining`, `effects`, `calls`.
"""
