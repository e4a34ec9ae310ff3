"""Translates a kernel's text straight to LLVM. Numba's front end would take longer than LLVM itself does."""
