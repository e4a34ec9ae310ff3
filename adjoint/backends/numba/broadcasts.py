"""Finds what to compile a kernel for, when a length that it computes is 1, as that of `a[:, 10:]` may be.

A kernel broadcasts only the lengths that it knows to be 1. Any other it checks against its partner.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from adjoint.backends.kernel.loop_ir.interface import Fixed
from adjoint.backends.kernel.loop_ir.nodes import Name, Program, Require
from adjoint.backends.kernel.loop_ir.operations import INT, Opcode
from adjoint.backends.kernel.loop_ir.traversal import walk
from adjoint.backends.kernel.source import Source
from adjoint.backends.kernel.unsupported import Unsupported
from adjoint.ir.polynomials import evaluate


def lengths_to_fix(source: Source, args: Sequence[Any], fixed: Fixed) -> Fixed:
    """More than these, until the arguments pass each check of shapes that can be made from them alone."""
    while True:
        try:
            program, _ = source.lower(fixed)
        except Unsupported:
            return fixed
        given, more = _integers(program, args), set()
        values = {name: n for name, (_, _, n) in given.items()}
        for check in walk(program.body):
            if isinstance(check, Require) and check.is_equation and check.check is Opcode.CHECK_SHAPE:
                names = check.value.names
                if names and all(name in given for name in names):
                    if evaluate(check.value, values.__getitem__):
                        # A long axis is the likeliest to differ in the next call.
                        more.add(min((given[name] for name in names), key=lambda x: abs(x[2])))
        if more.issubset(fixed):
            return fixed
        fixed = tuple(sorted(more.union(fixed)))


def _integers(program: Program, args: Sequence[Any]) -> dict[Name, tuple[int, int, int]]:
    """The lengths and the integers among the arguments, each with its entry in `Fixed`."""
    found, params = {}, iter(program.params)
    for k, (arg, taken) in enumerate(zip(args, program.takes)):
        param, *_ = [next(params) for _ in range(1 + taken.is_list)]
        if taken.form == "number" and param.dtype == INT:
            found[param] = k, 0, int(arg)
        names = [x.result for x in program.prologue if x.formula.opcode is Opcode.LENGTH and param in x.args]
        for axis, name in enumerate(filter(None, names)):
            found[name] = k, axis, int((arg if taken.form == "shape" else arg.shape)[axis])
    return found
