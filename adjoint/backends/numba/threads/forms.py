"""Compiles a kernel with threads or prefetches only when its arguments are large, so that a small one pays nothing.

Every form is right for all sizes. A call finds its form by the number of bits in each length that matters.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

from adjoint.backends.kernel.loop_ir.nodes import Name, Program, variable_of
from adjoint.backends.kernel.loop_ir.operations import INT, Literal, Opcode
from adjoint.backends.kernel.passes.parallel.loops import Threaded, for_sizes
from adjoint.backends.kernel.passes.parallel.work import Sizes, deciding_names
from adjoint.backends.kernel.passes.prefetching import has_large_tapes
from adjoint.backends.numba.expressions import tuple_of
from adjoint.backends.numba.launching import Native, outcome, unwrapped

CALL = """
def call({args}):
    if (native := chosen.get(scale := {scale})) is None:
        native = chosen[scale] = form_for([{values}])
    return native({args})
"""


def _spellings(program: Program) -> dict[Name, str]:
    """The integers that decide the work, in terms of arguments `a2`, `a3` and so on."""
    args = {name: f"a{k}" for k, name in enumerate(program.params, 2)}
    shapes = {name for name, param in zip(program.params, _forms(program)) if param == "shape"}
    found = {name: f"int({text})" for name, text in args.items() if name.dtype == INT}
    for let in program.prologue:
        param, last = variable_of(let.args[0]), let.formula.terms[-1]
        if let.result is not None and let.formula.opcode is not Opcode.ADDRESS:
            axis = last.value if isinstance(last, Literal) else 0
            found[let.result] = (
                f"int({args[param]}[{axis}])" if param in shapes else f"{args[param]}.shape[{axis}]"
            )
    deciding = deciding_names(program)
    return {name: text for name, text in found.items() if name in deciding}


def _forms(program: Program) -> list[str]:
    return [param.form for param in program.takes for _ in range(1 + param.is_list)]


def by_size(program: Program, build: Callable[[Program], Native], has_threads: bool) -> Native:
    """It compiles nothing until it is called."""
    spellings = _spellings(program)
    chosen: dict[tuple[int, ...], Native] = {}
    forms: dict[tuple[frozenset[int], bool], Native | Exception] = {}
    """By the loops that have threads, and whether tapes are prefetched."""

    def form_for(values: Sequence[int]) -> Native:
        given = dict(zip(spellings, values))
        is_large = has_large_tapes(program, Sizes(program, given))
        threaded = outcome(lambda: for_sizes(program, given)) if has_threads else None
        if isinstance(threaded, Threaded):
            new, loops, needed = threaded
            known = (old for old, large in list(forms) if large == is_large and needed <= old <= loops)
            loops = next(known, loops if needed else needed)
            if loops and not isinstance(native := form(loops, is_large, new), Exception):
                return native
        return unwrapped(form(frozenset(), is_large, program))  # one thread is still far quicker than NumPy

    def form(loops: frozenset[int], is_large: bool, program: Program) -> Native | Exception:
        if (loops, is_large) not in forms:
            wanted = replace(program, has_large_tapes=True) if is_large else program
            forms[loops, is_large] = outcome(lambda: build(wanted))
        return forms[loops, is_large]

    text = CALL.format(
        args=", ".join(f"a{k}" for k in range(2 + len(program.params))),
        values=", ".join(spellings.values()),
        scale=tuple_of([f"{text}.bit_length()" for text in spellings.values()]),
    )
    exec(text, namespace := dict[str, Any](chosen=chosen, form_for=form_for))
    return namespace["call"]
