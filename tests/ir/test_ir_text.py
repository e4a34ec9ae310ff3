import operator
import textwrap

import numpy as np
import pytest

from adjoint.ir import ops
from adjoint.ir.nodes import Block, Const, Effect, Function, Handler, If, Loop, Op, Pack, Try, Var, With, pack
from adjoint.ir.polynomials import Symbol
from adjoint.ir.printer import Printer, format_functions
from adjoint.ir.types import BOOL, INT, Number, Other, Seq, Shape, broadcast_dim, shortened

DOUBLE = frozenset({np.float64})


def every_statement():
    vector = Number(DOUBLE, (Symbol(),), True, True)
    x, k, carried, written, last = Var(vector, "x"), Var(INT, "k"), *(Var(vector, "x") for _ in range(3))
    test, chosen, entered, error = Var(BOOL), Var(), Var(name="file"), Var(name="error")
    kernel, local = Function("kernel", [], Block()), Const(ops.Local("total"))
    write = Op([written], ops.set_item, [carried, k, Const(0.5)], effect=Effect.WRITE, generated=True)
    handler = Handler(Block([], [Const(ValueError)]), error, Block([Op([], ops.store, [local, error])]))
    stmts = [
        Loop([last], [carried], [x], Block([write], [written]), k, Pack(range, (Const(3),)), backwards=True),
        Op([test], np.any, [last], {"axis": Const(None)}),
        If([chosen], test, Block([], [x]), Block([], [Pack(dict, (Const("a"), Pack(list, (x,))))])),
        Loop([], [], [], Block(), test=Block([], [test]), stop=test),
        With(chosen, entered, Block([Op([], kernel, [entered], effect=Effect.OPAQUE)])),
        Try(Block(), [handler], Block(), Block([Op([], ops.delete, [local])])),
    ]
    return Function("f", [x], Block(stmts, [pack(chosen)]))


def test_every_form_of_statement():
    expected = """\
        def f(%x: float64[n0]*):
            %x.1: float64[n0]* = for %k: int in range(3) backwards carry(%x.2: float64[n0]* = %x):
                %x.3: float64[n0]* = ir.set_item(%x.2, %k, 0.5)  # write, generated
                out %x.3
            %0: bool = numpy.any(%x.1, axis=None)
            %1 = if %0:
                out %x
            else:
                out {'a': [%x]}
            loop:
                while:
                    out %0
                stop if %0
            with %1 as %file:
                @kernel(%file)  # opaque
            try:
                pass
            except:
                out ValueError
            as %error:
                ir.store($total, %error)
            finally:
                ir.delete($total)
            return (%1,)"""
    for function in every_statement(), every_statement():  # their lengths have different symbols
        assert format_functions([function]) == str(function) == repr(function) == textwrap.dedent(expected)
    assert str(function.body.stmts[1]) == "%0: bool = numpy.any(%x, axis=None)"


@pytest.mark.parametrize(
    ("typ", "text"),
    [
        (Number(frozenset({float, np.float64}), maybe_active=True), "float|float64*"),
        (Number(frozenset({bool, np.bool_})), "bool|bool_"),
        (Number(DOUBLE, (3, None, shortened(Symbol(), 2)), True), "float64[3, ?, n0-2]"),
        (Number(DOUBLE, (broadcast_dim(Symbol(), Symbol()),), True), "float64[broadcast(n0, n1)]"),
        (Number(DOUBLE, (), True), "float64[]"),
        (Number(DOUBLE, None, None), "float64[...]|scalar"),
        (Number(INT.scalars, size=Symbol()), "int=n0"),
        (Seq(INT), "list[int]"),
        (Seq(None, is_tape=True), "tape[]"),
        (Shape((2, None)), "shape[2, ?]"),
        (Other(dict, True), "dict*"),
    ],
)
def test_types(typ, text):
    assert Printer().type(typ) == text


class Model:
    def __repr__(self):
        raise AssertionError

    def __getattr__(self, name):
        raise AssertionError

    def __call__(self):
        pass


@pytest.mark.parametrize(
    ("make", "text"),
    [
        (lambda: (1, object()), "(1, <object>)"),
        (Model, "<Model>"),
        (lambda: np.float32(0.5), "float32(0.5)"),
        (lambda: np.ones((2, 3)), "<float64[2, 3]>"),
        (lambda: operator.add, "operator.add"),
        (lambda: np, "numpy"),
        (lambda: every_statement.__code__, "<code every_statement>"),
        (lambda: ops.Level(True, False), "@forward"),
    ],
)
def test_a_constant_shows_no_address_and_runs_none_of_the_users_code(make, text):
    assert Printer().constant(make()) == text
