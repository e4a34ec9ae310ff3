"""The prelude's way out."""

from typing import Any


def decline(reason: str) -> Any:
    """Makes the specialiser give up."""
