"""The helpers that generated code calls. They import only NumPy and the standard library."""
