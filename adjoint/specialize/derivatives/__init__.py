"""Marks derivatives, batches and users' rules in the code, for `transforms` to expand. Begin with `marks`."""
