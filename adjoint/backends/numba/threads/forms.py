"""Compiles a kernel with threads only when its arguments are large, so that a small one pays nothing for them.

Every form is right for all sizes. A call finds its form by the number of bits in each length that matters.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from adjoint.backends.kernel.loop_ir.nodes import Name, Program, variable_of
from adjoint.backends.kernel.loop_ir.operations import INT, Literal, Opcode
from adjoint.backends.kernel.passes.parallel.loops import for_sizes
from adjoint.backends.kernel.passes.parallel.work import deciding_names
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


def by_size(program: Program, build: Callable[[Program], Native]) -> Native:
    """It compiles nothing until it is called."""
    spellings = _spellings(program)
    chosen: dict[tuple[int, ...], Native] = {}
    forms: dict[frozenset[int], Native | Exception] = {}

    def form_for(values: Sequence[int]) -> Native:
        threaded = outcome(lambda: for_sizes(program, dict(zip(spellings, values))))
        if not isinstance(threaded, Exception):
            new, loops, needed = threaded
            loops = next((old for old in list(forms) if needed <= old <= loops), loops if needed else needed)
            if loops and not isinstance(native := form(loops, new), Exception):
                return native
        return unwrapped(form(frozenset(), program))  # one thread is still far quicker than NumPy

    def form(loops: frozenset[int], program: Program) -> Native | Exception:
        if loops not in forms:
            forms[loops] = outcome(lambda: build(program))
        return forms[loops]

    text = CALL.format(
        args=", ".join(f"a{k}" for k in range(2 + len(program.params))),
        values=", ".join(spellings.values()),
        scale=tuple_of([f"{text}.bit_length()" for text in spellings.values()]),
    )
    exec(text, namespace := dict[str, Any](chosen=chosen, form_for=form_for))
    return namespace["call"]
