"""The loop IR: scalars, flat memory and plain loops, and the builder that writes them."""
