"""Why some statements get no kernel."""

from __future__ import annotations

from adjoint.errors import Position

VARYING_RANK = "the rank of an array varies (if it is a total, start it with `np.zeros`)"
SHARED = "an array that it leaves to unspecialised code may share its memory with another"


class Unsupported(Exception):
    """Something has no native form. The text completes "it stays in Python because"."""

    where: Position | None = None
