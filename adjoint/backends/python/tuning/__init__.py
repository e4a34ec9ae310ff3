"""The passes that only code for the interpreter and NumPy needs."""
