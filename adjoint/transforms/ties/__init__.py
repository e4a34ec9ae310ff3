"""Adds the code that notes ties, and makes the variant of a function that runs at neighbouring points."""
