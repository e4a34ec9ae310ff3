"""Which statements become kernels, and which stay in Python."""
