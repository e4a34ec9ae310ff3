"""Passes that make typed IR shorter and faster without changing what it computes.

Begin with `pipeline`, which puts them in order. Only `buffers` is not optional: it makes writes safe to do in place.
"""
