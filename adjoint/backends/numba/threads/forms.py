"""Compiles a kernel with threads only when its arguments are large, so that a small one pays nothing for them.

Every form is right for all sizes. A call finds its form by the number of bits in each length that matters.
"""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Sequence
from typing import Any

from adjoint.backends.kernel.loop_ir.nodes import Name, Program, variable_of
from adjoint.backends.kernel.loop_ir.operations import INT, Literal, Opcode
from adjoint.backends.kernel.passes.parallel.loops import for_sizes
from adjoint.backends.kernel.passes.parallel.work import deciding_names
from adjoint.backends.numba.launching import Fault, Native, outcome, unwrapped


def _spellings(program: Program) -> dict[Name, str]:
    """The integers that decide the work, each in terms of `args`, which begin with the workspace and its sizes."""
    args = {name: f"args[{k}]" for k, name in enumerate(program.params, 2)}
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
    values_of, scale_of = (
        eval(f"lambda args: ({''.join(f'{text}{suffix}, ' for text in spellings.values())})")
        for suffix in ("", ".bit_length()")
    )
    chosen: dict[tuple[int, ...], Native] = {}
    forms: dict[frozenset[int], Native | Exception] = {}

    def form_for(args: Sequence[Any]) -> Native:
        threaded = outcome(lambda: for_sizes(program, dict(zip(spellings, values_of(args)))))
        with contextlib.suppress(Fault, ValueError):  # one thread is still far quicker than NumPy
            new, loops, needed = unwrapped(threaded)
            loops = next((old for old in list(forms) if needed <= old <= loops), loops if needed else needed)
            if loops:
                return form(loops, new)
        return form(frozenset(), program)

    def form(loops: frozenset[int], program: Program) -> Native:
        if loops not in forms:
            forms[loops] = outcome(lambda: build(program))
        return unwrapped(forms[loops])

    def call(*args: object) -> object:
        if (native := chosen.get(scale := scale_of(args))) is None:
            native = chosen[scale] = form_for(args)
        return native(*args)

    return call
