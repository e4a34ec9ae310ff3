"""Every operation of a kernel has a spelling for Numba, and formulas keep their meaning as text."""

import ast
import builtins
import itertools
import math

import numpy as np
import pytest

from adjoint import grad, source
from adjoint.backends.kernel.loop_ir.nodes import Let, Name, Program, Scope, literal
from adjoint.backends.kernel.loop_ir.operations import FLOAT, Opcode, X, Y, Z
from adjoint.backends.numba.renderer import render
from adjoint.backends.numba.spellings import GLOBALS, SPELLINGS, Function, Infix, Prefix

OPERATORS = [op for op, x in SPELLINGS.items() if isinstance(x, (Infix, Prefix)) and op is not Opcode.COPY]


def rendered(formula, *constants, dtype=FLOAT):
    """The expression for a formula. Its operands are the constants, and then a_1, b_1 and c_1."""
    scope = Scope(None)
    params, result = [Name(dtype, scope, hint) for hint in "abc"], Name(dtype, scope, "y")
    body = [Let.of(result, formula, *(literal(x, dtype) for x in constants), *params)]
    return (
        render(Program(params, [], body, [result], (), ()), "f", "tasks")[0]
        .splitlines()[1]
        .partition(" = ")[2]
    )


def test_every_operation_has_a_spelling():
    assert set(SPELLINGS) == set(Opcode)


def test_every_function_that_is_spelt_exists():
    for x in SPELLINGS.values():
        if isinstance(x, Function):
            assert x.name in (vars(GLOBALS[x.module]) if x.module else {*GLOBALS, *vars(builtins)})
            assert x.complex_name is None or hasattr(np, x.complex_name)


def test_brackets_stand_just_where_python_needs_them():
    for outer, inner in itertools.product(OPERATORS, repeat=2):
        part = inner(*(X, Y)[: inner.traits.arity])
        for terms in [(part, Z), (Z, part)][: outer.traits.arity]:
            bracketed = rendered(outer).replace(["a_1", "b_1"][terms[0] is Z], "(?)")
            bracketed = bracketed.replace("a_1", "c_1").replace("b_1", "c_1").replace("?", rendered(part))
            assert rendered(outer(*terms[: outer.traits.arity])) == ast.unparse(ast.parse(bracketed))


@pytest.mark.parametrize(
    ("value", "text"),
    [(-2.0, "(-2.0)"), (-0.0, "(-0.0)"), (-math.inf, "(-np.inf)"), (math.nan, "np.nan"), (1e300, "1e+300")],
)
def test_a_literal_keeps_its_sign(value, text):
    assert rendered(X**Y, value) == f"{text} ** a_1"


def test_a_function_is_spelt_for_the_type_of_its_operand():
    formula = Opcode.LOG(X) + Opcode.LOG(abs(X))
    assert rendered(formula) == "math.log(a_1) + math.log(abs(a_1))"
    assert rendered(formula, dtype=np.dtype(complex)) == "np.log(a_1) + math.log(abs(a_1))"


def test_a_variable_hides_nothing_that_the_kernel_calls():
    def f(address, length_of):
        for _ in range(20):
            address = address * length_of
        return np.sum(address)

    text = str(source(grad(f, backend="numba"), np.ones(3), np.ones(3)))
    tree = ast.parse(text)
    imported = {x.asname or x.name for x in ast.walk(tree) if isinstance(x, ast.alias)}
    (native,) = [x for x in tree.body if getattr(x, "name", "").endswith("_native")]
    local = {
        x.id for x in ast.walk(native) if isinstance(getattr(x, "ctx", None), ast.Store) and hasattr(x, "id")
    }
    assert "address_1" in imported and imported.isdisjoint(local | {x.arg for x in native.args.args})
