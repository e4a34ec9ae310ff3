"""The back end that has Numba compile the kernels."""

from __future__ import annotations

import functools
import linecache
from collections.abc import Callable, Sequence
from types import FunctionType
from typing import Any

from adjoint.backends.kernel.loop_ir.interface import Fixed, Parameter, Result
from adjoint.backends.kernel.loop_ir.nodes import Program
from adjoint.backends.kernel.partitioning.derivative import Partition
from adjoint.backends.kernel.partitioning.outlining import Cut
from adjoint.backends.kernel.source import Source
from adjoint.backends.kernel.unsupported import Unsupported
from adjoint.backends.numba import jit
from adjoint.backends.numba.broadcasts import lengths_to_fix
from adjoint.backends.numba.expressions import tuple_of
from adjoint.backends.numba.launching import Kernel, Native, Variant
from adjoint.backends.numba.renderer import render
from adjoint.backends.numba.spellings import GLOBALS
from adjoint.backends.numba.threads.forms import by_size
from adjoint.backends.numba.threads.pool import with_threads
from adjoint.backends.python.module import Module, Spell, print_module
from adjoint.backends.python.printer import comment_text
from adjoint.backends.python.symbols import Symbols
from adjoint.ir.nodes import Function


class NumbaBackend(Partition):
    def render(self, functions: list[Function], notes: Sequence[str]) -> Module:
        appendix = functools.partial(Kernels, self.cuts) if self.cuts else None
        return print_module([*self.fallbacks, *functions], [*notes, *self.notes], appendix)

    def attach(self, namespace: dict[str, Any]) -> None:
        for cut in self.cuts:
            kernel = namespace[cut.fallback.name]
            kernel.vary = functools.partial(variant_of, cut.source)
            kernel.lengths_to_fix = functools.partial(lengths_to_fix, cut.source)
            kernel.matrices = cut.matrices
            if cut.source.parallel is not True:
                kernel.compile = functools.partial(by_size_from, cut.program, cut.source)
            for k, var in enumerate(cut.source.params):
                dims = getattr(var.type, "shape", None) or getattr(var.type, "dims", None) or ()
                kernel.constants.update((k, axis) for axis, n in enumerate(dims) if isinstance(n, int))


class Kernels:
    """The end of a module: each kernel's native function, and a `Kernel` that takes over its fallback's name."""

    def __init__(self, cuts: list[Cut], symbols: Symbols) -> None:
        self.cuts = cuts
        self.names = [symbols.unique(f"{cut.fallback.name}_native") for cut in cuts]
        self.tasks = [symbols.unique(f"{cut.fallback.name}_tasks") for cut in cuts]

    def definitions(self, spell: Spell, path_of: Callable[[str], str]) -> list[str]:
        found = []
        for cut, native, tasks in zip(self.cuts, self.names, self.tasks):
            name, where = cut.fallback.name, next((loop.where for loop in cut.loops if loop.where), None)
            note = f"`{name}` as scalar loops, for Numba. The NumPy above runs only if this gives up."
            function, *bodies = render(cut.program, native, tasks, lambda word: spell(GLOBALS[word]))
            options = [native, name]
            options += [
                f"takes={_records(cut.program.takes, spell)}",
                f"gives={_records(cut.program.gives, spell)}",
            ]
            options += [f"loop={(path_of(where.file), where.line)!r}"] if where else []
            options += [f"compile={spell(with_threads)}({tasks})"] if bodies else []
            call = "".join(f"    {option},\n" for option in options)
            found += [f"{comment_text(note)}\n{function.rstrip()}", *map(str.rstrip, bodies)]
            found.append(f"{name} = {spell(Kernel)}(\n{call})")
        return found


def _records(records: Sequence[Parameter] | Sequence[Result], spell: Spell) -> str:
    """Each has its fields in order as far as none has its default, and the others by name."""
    texts = []
    for record in records:
        args: list[str] = []
        for k, (key, value) in enumerate(zip(record._fields, record)):
            if value != record._field_defaults.get(key):
                args.append(repr(value) if len(args) == k else f"{key}={value!r}")
        texts.append(f"{spell(type(record))}({', '.join(args)})")
    return tuple_of(texts)


def compiled(program: Program, name: str, is_interruptible: bool = True) -> Native:
    text = "\n\n".join(render(program, name, tasks := f"{name}_tasks", is_interruptible=is_interruptible))
    file = f"<adjoint {name} {hash(text):x}>"
    linecache.cache[file] = (len(text), None, text.splitlines(True), file)
    exec(compile(text, file, "exec"), namespace := dict[str, Any](GLOBALS))
    build = with_threads(namespace[tasks]) if tasks in namespace else jit.compiled
    return build(namespace[name], program.takes)


def by_size_from(
    program: Program, source: Source, function: FunctionType, takes: tuple[Parameter, ...]
) -> Native:
    """`function` is the program as the module has it, for small arguments."""

    def build(form: Program) -> Native:
        return jit.compiled(function, takes) if form is program else compiled(form, source.name)

    return by_size(program, build, source.parallel is None)


def variant_of(source: Source, fixed: Fixed, guesses: bool) -> Variant:
    try:
        program, _ = source.lower(fixed, guesses)
    except Unsupported as reason:
        raise ValueError(str(reason)) from None
    build = functools.partial(compiled, name=source.name)
    native = build(program) if source.parallel else by_size(program, build, source.parallel is None)
    return Variant(native, program.takes, program.gives)
