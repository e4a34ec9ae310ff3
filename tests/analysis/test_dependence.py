"""What is proved of the IR's integers and subscripts, against running the loops."""

import itertools
import operator
import random

import pytest

from adjoint.analysis.indices import Indices
from adjoint.ir.nodes import NONE, Block, Const, Loop, Op, Pack, Var
from adjoint.ir.polynomials import evaluate
from adjoint.ir.types import INT, Other
from adjoint.transforms.vectorise.independence import Iterations

LENGTHS = (3, 40)


def emit(block, fn, *args):
    block.stmts.append(Op([result := Var(INT)], fn, [*args]))
    return result


def integer(rng, block, known, depth=2):
    if rng.random() < 0.3 or not depth:
        return rng.choice([*known, known[-1], Const(rng.randint(-1, 3))])
    a, b = (integer(rng, block, known, depth - 1) for _ in "ab")
    fn = rng.choice(
        [operator.add] * 6 + [operator.mul] * 3 + [operator.sub, min, max, operator.floordiv, len]
    )
    if fn is len:
        return emit(block, len, Pack(range, (a, b, Const(rng.choice([1, 2, -1, -3])))))
    return emit(block, fn, a, Const(rng.choice([2, -2])) if fn is operator.floordiv else b)


def loop_in(rng, block, known):
    start = rng.choice([Const(0)] * 4 + [known[-1], integer(rng, block, known, 1)])
    stop = rng.choice([known[1], known[1], Const(2), Const(3), integer(rng, block, known)])
    over = rng.choice([(start, stop)] * 4 + [(start, stop, Const(2)), (stop, start, Const(-1))])
    block.stmts.append(loop := Loop([], [], [], Block(), Var(INT), Pack(range, over)))
    return loop


def access_in(rng, block, known, stride):
    """Mostly `stride * i + j + offset`, so that many pairs only just meet or only just miss."""
    offset = rng.choice([*map(Const, [0, 0, 0, 1, 1, 2, -1]), known[1], integer(rng, block, known)])
    stride = rng.choice([stride] * 4 + [Const(0)])
    index = emit(block, operator.add, emit(block, operator.mul, known[-1], stride), offset)
    if rng.random() < 0.3:
        loop = loop_in(rng, block, known)
        block, index = loop.body, emit(loop.body, operator.add, index, loop.item)
    elif rng.random() < 0.3:
        stop = emit(block, operator.add, index, rng.choice([Const(1), Const(2), known[1]]))
        ends = [rng.choice([NONE, x, x, x, x]) for x in (index, stop)]
        index = Pack(slice, (*ends, rng.choice([NONE] * 4 + [Const(-1)])))
    block.stmts.append(op := Op([], operator.getitem, [Var(), index]))
    return op


def run(block, values, visit):
    def value(x):
        if isinstance(x, Pack):
            return x.cls(*map(value, x.items))
        return x.value if isinstance(x, Const) else values.get(x)

    for stmt in block.stmts:
        if isinstance(stmt, Loop):
            for counter in value(stmt.over):
                values[stmt.item] = counter
                run(stmt.body, values, visit)
        elif stmt.results:
            values[stmt.results[0]] = stmt.fn(*map(value, stmt.args))
            visit(stmt, values[stmt.results[0]])
        else:
            visit(stmt, value(stmt.args[1]))


def elements(index):
    """What it picks of a short array and of a long one."""
    if isinstance(index, slice):
        return {(n, k) for n in LENGTHS for k in range(n)[index]}
    return {(n, index % n) for n in LENGTHS if -n <= index < n}


@pytest.mark.parametrize("seed", range(2))
def test_every_proof_holds_when_the_loops_run(seed):
    rng, proofs = random.Random(seed), 0
    for _ in range(250):
        top, items, k = Block(), Var(Other(list)), Var(INT)
        known = [k, emit(top, len, items)]
        loop = loop_in(rng, top, known)
        stride = rng.choice([*map(Const, [1, 2, 2, 3, -1]), known[1]])
        a = access_in(rng, loop.body, [*known, loop.item], stride)
        b = a if rng.random() < 0.3 else access_in(rng, loop.body, [*known, loop.item], stride)
        indices = Indices(top)
        iterations = Iterations(loop, indices)
        never_meet = iterations.never_meet(a, b)
        may_meet = iterations.may_meet(iterations.subscripts(a), iterations.subscripts(b))
        if may_meet and not iterations.owns(a, b):
            continue
        proofs += 1
        for n, shift in itertools.product([1, 4], [-2, 1]):
            values, touched = {items: [0] * n, k: shift}, {a: set(), b: set()}

            def visit(op, value, values=values, touched=touched, indices=indices, loop=loop):
                if op.results:
                    assert evaluate(indices.polynomial(op.results[0]), lambda s: values[s.atom]) == value
                else:
                    touched[op] |= {(element, values[loop.item]) for element in elements(value)}

            run(top, values, visit)
            for (x, i), (y, j) in itertools.product(touched[a], touched[b]):
                assert x != y or (i == j and not never_meet)
    assert proofs > 25


def test_repeated_squaring_is_not_multiplied_out():
    block, n = Block(), Var(INT)
    x = emit(block, operator.add, n, Const(1))
    for _ in range(8):
        x = emit(block, operator.mul, x, x)
    found = Indices(block).polynomial(x)
    assert len(found.terms) == 1 and evaluate(found, lambda symbol: 2) == 3**256
