"""Writing differentiated values to a file is harmless. Reading them back would lose their derivatives."""

from __future__ import annotations

import os
from collections.abc import Sequence
from typing import Any

from adjoint.dynamic.store import Store
from adjoint.errors import refuse
from adjoint.frontend.callees import Callee, Kwargs
from adjoint.ops import effects


class Files:
    def __init__(self, store: Store) -> None:
        self.store = store
        self.written: dict[int | str, Any] = {}
        """The files, by identity and by path, that hold differentiated values as text."""

    def note_writing(self, file: object, args: Sequence[object]) -> None:
        if id(file) not in self.written and self.store.reaches(args):
            self.written[id(file)] = file
            if isinstance(name := getattr(file, "name", None), str):
                self.written[os.path.realpath(name)] = file

    def check_reading(self, f: Callee, args: Sequence[object], kwargs: Kwargs) -> None:
        if self.written and effects.reads_files(f, args, kwargs):
            for source in (getattr(f, "__self__", None), *args[:1]):
                key = os.path.realpath(source) if isinstance(source, (str, os.PathLike)) else id(source)
                if key in self.written:
                    cause = f"`{f.__name__}` reads back differentiated values that were written out as text"
                    refuse(cause, "keep the numbers themselves, and read the file outside the function.")
