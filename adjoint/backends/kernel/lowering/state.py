"""What lowering knows as it goes: above all, the value of each variable of the IR.

A value is a scalar, an array, a stack, a tuple, list or slice of values, or any other constant. A write happens in
place, as it does in NumPy. Any other array gets memory that belongs to its statement, and that each iteration
of the loops around it uses again.
"""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from adjoint.backends.kernel.library import special
from adjoint.backends.kernel.library.dtypes import DTYPES, dtype_of
from adjoint.backends.kernel.library.list_groups import ListGroup
from adjoint.backends.kernel.library.list_stacks import Stack
from adjoint.backends.kernel.loop_ir.builder import Builder
from adjoint.backends.kernel.loop_ir.nodes import Array, Dims, Name, Numeric, Role, Scalar, dims_of, literal
from adjoint.backends.kernel.loop_ir.operations import Opcode
from adjoint.backends.kernel.lowering.arguments import Arguments
from adjoint.backends.kernel.lowering.plan import Facts, Plan, RestartLowering
from adjoint.backends.kernel.unsupported import VARYING_RANK, Unsupported
from adjoint.ir.nodes import Atom, Const, Pack, Var, build
from adjoint.ir.polynomials import ONE, ZERO, Poly
from adjoint.ir.types import Dim, Number, Seq


def constant(value: object) -> object:
    if type(value) is tuple or type(value) is list:
        return type(value)(map(constant, value))
    if type(value) is slice:
        return slice(*map(constant, (value.start, value.stop, value.step)))
    if type(value) is int and abs(value) >= 2**63:
        raise Unsupported("an integer does not fit in 64 bits")
    if isinstance(value, (bool, int, float, complex, np.number, np.bool_)):
        if (dtype := np.dtype(type(value))) not in DTYPES:
            raise Unsupported(f"it has numbers of type {type(value).__name__}")
        return literal(np.asarray(value, dtype).item(), dtype)
    return value


class State:
    def __init__(self, facts: Facts, plan: Plan, guesses: bool, is_survey: bool = False) -> None:
        """A survey only asks which statements can be lowered, and its code is thrown away."""
        self.b, self.facts, self.plan, self.is_survey = Builder(guesses), facts, plan, is_survey
        self.arguments = Arguments(self.b, facts, plan)
        self.values: dict[Var, object] = {}
        self.shadows: dict[Atom, Var] = {}
        self.origins: dict[Atom, Atom] = {}
        """For a variable that is an earlier one changed in place, the first of them."""
        self.leaving: set[ListGroup] = set()
        """The lists that cross the kernel's boundary."""
        self.huge: set[Var] = set()
        """See `may_be_huge`."""
        self.is_trying = False
        self.expansions = 0
        """How many definitions the present statement is inside."""
        special.define_special_functions()

    def value(self, atom: Atom) -> object:
        if isinstance(atom, Const):
            return constant(atom.value)
        if isinstance(atom, Pack):
            if atom.cls not in (tuple, list, slice):
                raise Unsupported(f"it makes a {atom.cls.__name__}")
            return build(atom.cls, [*map(self.value, atom.items)])
        if atom not in self.values:
            if atom in self.shadows.values():  # its variable has come from outside, or out of a list
                return literal(math.nan, dtype_of(atom.type))
            with self.b.inside(self.b.top):
                self.values[atom] = self.arguments.receive(atom)
        return self.values[atom]

    def scalar(self, atom: Atom) -> Scalar:
        if not isinstance(value := self.value(atom), Numeric) or dims_of(value):
            raise Unsupported(VARYING_RANK)
        return self.b.load(value)

    def origin(self, atom: Atom) -> Atom:
        return self.origins.get(atom, atom)

    def bind(self, var: Var, value: object) -> None:
        """Gives a value the form that its type promises."""
        if isinstance(var.type, Number):
            value = self._as_number(value, var.type, var.name)
        elif isinstance(var.type, Seq) and not isinstance(value, Stack):
            value = self._as_list(value, var)
        self.values[var] = value

    def _as_number(self, value: object, typ: Number, hint: str | None) -> Numeric:
        if not isinstance(value, Numeric) or typ.rank not in (None, len(dims_of(value))):
            raise Unsupported("the rank of an array is not known")
        if not dims_of(value):
            value = self.b.cast(self.b.load(value), dtype_of(typ))
        elif value.dtype not in typ.dtypes:
            raise Unsupported("the type of an array's elements is not known")
        self.guess_ones(dims_of(value), typ.shape or ())
        name = value.pointer if isinstance(value, Array) else value.name if isinstance(value, Poly) else value
        if isinstance(name, Name) and name.hint is None:
            name.hint = hint
        return value

    def _as_list(self, items: object, var: Var) -> Stack:
        b, stack = self.b, self.new_list(var)
        if isinstance(items, (list, tuple)):
            for item in items:
                stack.push(b, item)
        elif isinstance(items, Array):
            with b.loop(Role.COUNTED, ZERO, items.dims[0], []) as i:
                start = items.offset + i * items.strides[0]
                stack.push(b, Array(items.pointer, start, items.dims[1:], items.strides[1:]))
        else:
            raise Unsupported("it makes a list in a way that is not compiled")
        return stack

    def guess_ones(self, dims: Dims, known: Sequence[Dim]) -> None:
        """A length broadcasts only if the builder knows it to be 1."""
        for n, length in zip(dims, known):
            if length == 1 and self.b.guesses:
                self.b.same(n, ONE, Opcode.CHECK_GUESS)

    def new_list(self, var: Var, is_private: bool = True) -> Stack:
        group = self.facts.groups[var]
        stack = Stack(self.b, group, is_private and group not in self.leaving).open(self.b)
        stack.elements.hint = var.name
        return stack

    def writable(self, target: object) -> Array:
        if not (isinstance(target, Array) and target.dims):
            raise Unsupported("it writes to an array of no dimensions")
        owners = self.arguments.owners
        found = {owners[memory] for memory in target.pointer.memories if memory in owners}
        if not (found <= self.plan.overwritten or self.is_survey):
            self.plan.overwritten |= found
            raise RestartLowering
        return self.b.settled(target)

    def check_hidden(self, var: Var) -> None:
        """A copy must not take the place of the caller's array, if that is yet to be written to."""
        if var in self.facts.written and var in self.facts.visible:
            raise Unsupported("a variable is sometimes an argument that f writes to, and sometimes not")
