"""Which library a function or a class comes from."""

from __future__ import annotations


def defining_module(x: object) -> str:
    """Its module's name, or "". `__module__` may be missing or None, and in Cython's classes is a descriptor."""
    name = getattr(x, "__module__", None)
    return name if isinstance(name, str) else ""
