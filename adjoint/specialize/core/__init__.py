"""What the rest of the specialiser is built on. It knows nothing of Python's syntax or libraries.

Read `values`, then `state`, `regions` and `externals`.
"""
