"""Exports native kernels. Each has a NumPy fallback, which serves if Numba is missing or has changed too much."""

from __future__ import annotations

import os
import warnings

from adjoint.backends.python.module import Appendix
from adjoint.export import text
from adjoint.export.linker import Linker

WARNING = 'f"{__name__} runs its loops in Python, since Numba cannot be used: {error!r}"'


def section(kernels: Appendix, linker: Linker) -> str:
    """Link everything else first: whatever this imports and defines may fail to exist."""
    from adjoint.backends.numba import jit, portable  # they import Numba

    caught, warn = linker.spell(Exception), linker.call(warnings.warn, WARNING, "stacklevel=2")
    imports, definitions = linker.imports, linker.definitions
    linker.imports, linker.definitions = set(imports), []
    linker.stand_ins[id(jit.compiled)] = portable.compiled
    # An export must not depend on where the file of a kernel's loop is checked out.
    own = kernels.definitions(linker.spell, os.path.basename)
    linker.imports -= imports
    parts = [*linker.header(), *linker.definitions, *own]
    linker.imports, linker.definitions = imports, definitions
    return "\n".join(
        [
            "# Native code, and the helpers that it is written in. The functions above are right without it.",
            "try:",
            *text.indented(["\n\n".join(parts)]),
            f"except {caught} as error:",
            *text.indented([warn]),
        ]
    )
