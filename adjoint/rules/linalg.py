"""Solving, inverting and measuring matrices."""
