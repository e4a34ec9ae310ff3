"""Passes that make typed IR shorter and faster without changing what it computes.

`driver/passes.py` puts them in order.
"""
