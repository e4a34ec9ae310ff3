"""From a live function to IR."""
