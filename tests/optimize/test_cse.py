"""Common subexpressions are merged alike in every run, whatever the addresses of their operands."""

import operator

import pytest

from adjoint.ir.nodes import Block, Function, Op, Var
from adjoint.ir.types import FLOAT
from adjoint.optimize.cse import merge_common


@pytest.mark.parametrize("order", [1, -1])
@pytest.mark.parametrize(("are_ours", "left"), [((0, 1), 1), ((1, 0), 1), ((1, 1), 1), ((0, 0), 2)])
def test_swapped_operands_merge_if_either_product_is_generated(order, are_ours, left):
    a, b = [Var(FLOAT), Var(FLOAT)][::order]
    first = Op([Var(FLOAT)], operator.mul, [a, b], generated=bool(are_ours[0]))
    second = Op([Var(FLOAT)], operator.mul, [b, a], generated=bool(are_ours[1]))
    function = Function("f", [a, b], Block([first, second], [*first.results, *second.results]))
    merge_common(function)
    assert len(function.body.stmts) == left
