import re

import pytest

from adjoint.ir.nodes import Block, Const, Effect, Function, If, Loop, Op, Var, pack
from adjoint.ir.verify import InvalidIR, verify

x, y, z = Var(name="x"), Var(name="y"), Var(name="z")
DEFINE = Op([y], abs, [x])
OUTSIDE = "%y is read outside its scope"
BROKEN = {
    "bound twice": (Block([DEFINE, DEFINE], [y]), "%y is bound twice"),
    "bound in both arms": (Block([If([], x, Block([DEFINE]), Block([DEFINE]))]), "%y is bound twice"),
    "a loop binds a parameter": (Block([Loop([], [], [], Block(), x, x)]), "%x is bound twice"),
    "read after its branch": (Block([If([], x, Block([DEFINE]), Block())], [y]), OUTSIDE),
    "read after its loop": (Block([Loop([], [], [], Block(), y, x)], [y]), OUTSIDE),
    "read too early": (Block([Op([z], abs, [y]), DEFINE]), f"{OUTSIDE}, in\n    %z = abs(%y)"),
    "read by its own statement": (Block([Op([y], abs, [y])]), OUTSIDE),
    "read in a pack": (Block([Op([z], sum, [pack(x, pack(y))])]), OUTSIDE),
    "read by a keyword": (Block([Op([z], sum, [x], {"start": y})]), OUTSIDE),
    "read by a loop's stop": (Block([Loop([], [], [], Block(), stop=y)]), OUTSIDE),
    "branches": (Block([If([y], x, Block([], [Const(1)]), Block())], [y]), "branches disagree"),
    "a loop": (Block([Loop([y], [z], [], Block([], [z]))]), "carried values disagree"),
    "a write": (Block([Op([], abs, [x], effect=Effect.WRITE)]), "a write returns nothing"),
}


def test_it_accepts_valid_ir():
    verify(Function("f", [x], Block([Loop([z], [y], [x], Block([], [y]), stop=y)], [pack(z, x)])))


@pytest.mark.parametrize("fault", BROKEN)
def test_it_rejects_broken_ir(fault):
    body, message = BROKEN[fault]
    with pytest.raises(InvalidIR, match=re.escape(message)):
        verify(Function("f", [x], body))
