"""The random programs must be able to fail: each test plants a bug in a pass, and waits for one to catch it."""

import inspect
import os
import textwrap

import checks
import pytest
from campaign import explore

from adjoint.analysis.aliasing import Aliasing
from adjoint.analysis.typed_builder import TypedBuilder
from adjoint.driver import versions
from adjoint.ir import types
from adjoint.optimize import cse
from adjoint.transforms import safe_writes
from adjoint.transforms.autodiff.reverse.pullback import Reverse
from adjoint.transforms.vectorise.independence import Iterations

# For each: the function, the right text and the wrong one, and the check that is to notice.
BUGS = {
    "an overwritten element keeps its cotangent": (
        Reverse.undo_write, "if op.fn is ops.set_item:", "if False:", checks.first_order,
    ),
    "a pullback's loop runs forwards": (
        Reverse.count_backwards, "not loop.backwards", "loop.backwards", checks.first_order,
    ),
    "a saved array is not copied before it is overwritten": (
        safe_writes.settle_keeps, "source in unsafe or ", "", checks.first_order,
    ),
    "a view that is still needed does not stop a write": (
        Aliasing._take, "reachable([var], self.borrowers)", "()", checks.first_order,
    ),
    "equal ranks pass for equal shapes": (
        TypedBuilder.simplify_shaping, "same_shape(have, want)", "have and want and len(have) == len(want)",
        checks.first_order,
    ),
    "a merged expression forgets its keyword arguments": (
        cse._signature, "op.kwargs.items()", "()", checks.first_order,
    ),
    "a number that may be an integer cannot decide a shape": (
        types.is_never_whole, "all(dtype.kind", "any(dtype.kind", checks.first_order,
    ),
    "an iteration may read what another writes": (
        Iterations.never_meet, "not may_overlap(first, second) and not self.may_meet(first, second)", "True",
        checks.vectorised,
    ),
}  # fmt: skip
QUICKEST = ["a pullback's loop runs forwards"]


@pytest.fixture(autouse=True)
def nothing_is_kept():
    """What was compiled with a bug must not serve a later test."""
    yield
    versions.forget()


def planted(function, right, wrong):
    text = textwrap.dedent(inspect.getsource(function))
    assert right in text
    module = compile("from __future__ import annotations\n" + text.replace(right, wrong), "<planted>", "exec")
    return next(code for code in module.co_consts if getattr(code, "co_name", None) == function.__name__)


@pytest.mark.parametrize("bug", BUGS)
def test_is_caught(bug, monkeypatch):
    function, right, wrong, check = BUGS[bug]
    right_code, wrong_code, tried = function.__code__, planted(function, right, wrong), []
    if bug not in QUICKEST and not os.environ.get("ADJOINT_ALL_TESTS"):
        pytest.skip("`make test-all` runs it")

    def fails_with_the_bug(case):
        tried.append(case)
        try:
            check(case)
        except AssertionError:
            raise Caught from None

    monkeypatch.setattr(function, "__code__", wrong_code)
    with pytest.raises(Caught):
        explore(fails_with_the_bug, checks.writer_for(check), 1000, seed=0, shrink=False)
    function.__code__ = right_code
    assert check(tried[-1]), "the program passes without the bug"
    print(f"caught by program {tried.index(tried[-1]) + 1}")


class Caught(BaseException):
    """Hypothesis lets this through, and does not run the program again."""
