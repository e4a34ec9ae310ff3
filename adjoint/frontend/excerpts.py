"""Cuts one top-level statement out of a file, so that the rest need not be parsed and compiled.

The cut is a guess from the indentation. A wrong one fails the comparison of bytecode, like any wrong text.
"""

from __future__ import annotations

import bisect
import re
from functools import lru_cache

STATEMENT_START = re.compile(r"[^\s#)\]}]")


@lru_cache(maxsize=256)
def _statements(text: str) -> tuple[list[str], list[int], list[int]]:
    """The lines; where each top-level statement starts, and the last ends; and which statements are imports."""
    lines = text.split("\n")
    flush = [k for k, line in enumerate(lines) if k == 0 or STATEMENT_START.match(line)]
    starts = [0, *(k for before, k in zip(flush, flush[1:]) if lines[before][:1] != "@"), len(lines)]
    imports = [n for n, k in enumerate(starts[:-1]) if lines[k].startswith(("import ", "from "))]
    return lines, starts, imports


def excerpt(text: str, line: int) -> str:
    """The text with only the statement around this line, and the imports, which change how calls compile."""
    lines, starts, imports = _statements(text)
    around = bisect.bisect_left(starts, line) - 1
    kept: list[str] = []
    for n in sorted({*imports, around}) if 0 < line <= len(lines) else ():
        kept += [""] * (starts[n] - len(kept)) + lines[starts[n] : starts[n + 1]]
    return "\n".join(kept) + "\n"
