"""The helpers that generated code calls. They import only NumPy, the standard library and `errors`."""
