"""The public operators: thin, and the only part that knows the whole pipeline."""
