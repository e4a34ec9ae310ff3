"""Under ADJOINT_STRICT, generated code checks what the passes have taken as proved. Each test plants a false proof."""

import inspect

import numpy as np
import pytest

import adjoint
from adjoint.analysis import inference
from adjoint.analysis.aliasing import Aliasing
from adjoint.analysis.indices import Indices
from adjoint.backends.python.assumptions import BrokenAssumption
from adjoint.driver import versions
from adjoint.ir import types
from adjoint.transforms.vectorise.independence import Iterations

X = np.linspace(0.1, 0.8, 8)


@pytest.fixture(autouse=True)
def nothing_is_kept():
    """What was compiled with a false proof must not serve a later test."""
    yield
    versions.forget()


def shuffles(x):
    y = x.copy()
    for level in range(3):
        y[:] = np.sin(y.reshape(2**level, -1).T.ravel())
    return y @ X


def broadcasts(x):
    return np.sum(np.sin(x[: len(x) // 8] * x))


def reverses(x):
    return x[::-1] @ x


def keeps_a_view(x):
    y = np.sin(x)
    head = y.ravel()
    y[0] = x[1]
    return np.sum(head * y)


def updates_one_element(x):
    y = np.sin(x)
    for k in range(len(x)):
        y[3] += y[k] * x[k]
    return y @ y


def reads_the_pass_before(x):
    y = np.ones(5001)
    for i in range(5000):
        y[i + 1] = y[i] * x[0]
    return np.sum(y)


def writes_twice(x):
    y = np.zeros(2500)
    for i in range(5000):
        y[i // 2] = x[i % 8]
    return y @ y


def always(*args):
    return True


def in_doubles(kind):
    return frozenset({np.float64})


FALSE_PROOFS = {
    "a shape is steady": (shuffles, "adjoint.optimize.tapes.is_never_whole", types.is_inexact, "has changed"),
    "lengths are equal": (broadcasts, (inference, "_sliced"), lambda dim, part: dim, "has a length of 1"),
    "a dtype is known": (reverses, (inference, "element_types"), in_doubles, "array of float32"),
    "memory is not shared": (keeps_a_view, (Aliasing, "conflicts"), lambda self: [], "may change `head`"),
    "elements differ": (updates_one_element, (Indices, "apart"), always, "meets another"),
    "iterations are independent": (reads_the_pass_before, (Iterations, "never_meet"), always, "meets another"),
    "indices are unique": (writes_twice, (Iterations, "owns"), always, "repeats"),
}  # fmt: skip


@pytest.mark.parametrize("claim", FALSE_PROOFS)
def test_a_false_proof_is_caught(claim, monkeypatch):
    f, place, replacement, message = FALSE_PROOFS[claim]
    x = X.astype(np.float32) if "dtype" in claim else X
    adjoint.grad(f)(x)
    versions.forget()
    monkeypatch.setattr(*([place] if isinstance(place, str) else place), replacement)
    with pytest.raises(BrokenAssumption, match=message):
        adjoint.grad(f)(x)


@pytest.mark.parametrize("f", [shuffles, updates_one_element])
def test_the_source_is_the_same_and_only_strict_code_is_checked(f, monkeypatch):
    found = {}
    for strict in "01":
        monkeypatch.setenv("ADJOINT_STRICT", strict)
        versions.forget()
        df = adjoint.grad(f)
        found[strict] = df(X).tolist(), adjoint.source(df)
        assert ("__checks__" in inspect.unwrap(df.latest.primal).__code__.co_names) == (strict == "1")
    assert found["0"] == found["1"]
