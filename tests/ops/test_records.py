"""What a record leaves out costs speed, never correctness."""

import ast
import inspect
import textwrap
from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose
from ops.table import rules

import adjoint
from adjoint.ops import registry
from adjoint.ops.traits import Trait

PROGRAMS = """
import numpy as np

def masked(a):
    return np.sum(np.tril(np.sqrt(a)))

def written_through(a):
    b = a * 2
    row = np.reshape(b, -1)
    row[0] = a[1, 1] ** 2
    np.flip(b, 0)[0, 0] = 3.0
    return np.sum(b * b)

def looped(a):
    total = 0.0
    for k in range(3):
        a = np.roll(np.tanh(a @ a.T), k, 1) + np.max(a, 0)
        total += np.sum(abs(a)) / len(a)
    return total

def ragged(a):
    return np.sum(np.arange(a[1, 0], 6.25) ** 2)

def gives_complex(a):
    return np.sum(np.abs(np.roots(np.array([1.0, a[0, 0], 9.0])) + 1j))
"""
A = np.array([[1.0, 0.0], [4.0, 0.25]])  # the slope of a square root is infinite where `tril` masks it out
BATCH = np.array([A + 0.5, [[1.5, 3.0], [2.0, 0.5]]])
PARTS = dict(batch=None, on_arrays=None, scalar=None, domain=None, kernel=None, linear_in=())
LEFT_OUT = {
    "traits": lambda record: replace(record, traits=record.traits & Trait.STATIC_TYPE),
    "parts": lambda record: replace(record, **PARTS),
    "lengths": lambda record: replace(record, type=None),
    "all": lambda record: replace(record, traits=Trait.NONE, type=None, **PARTS),
}


def leave_out(monkeypatch, change):
    registry.load_families()
    monkeypatch.setattr(
        registry, "RECORDS", {key: change(record) for key, record in registry.RECORDS.items()}
    )


def results(f):
    with np.errstate(all="ignore"):
        return *adjoint.value_and_grad(f)(A), *adjoint.vmap(adjoint.value_and_grad(f))(BATCH)


@pytest.fixture(scope="module")
def wanted():
    return {}


@pytest.mark.parametrize("what", LEFT_OUT)
@pytest.mark.parametrize("name", ["masked", "written_through", "looped", "ragged", "gives_complex"])
def test_bare_records_give_the_same_derivatives(name, what, wanted, module_from, monkeypatch):
    if name not in wanted:
        wanted[name] = results(getattr(module_from(PROGRAMS, "whole"), name))
    leave_out(monkeypatch, LEFT_OUT[what])
    for got, want in zip(results(getattr(module_from(PROGRAMS + f"# {what}", "bare"), name)), wanted[name]):
        assert_allclose(got, want, 1e-12, equal_nan=False)


def test_a_new_function_may_mask_out_an_infinity(module_from, monkeypatch):
    """Its record says no more than it takes to be specialised."""
    leave_out(
        monkeypatch, lambda r: replace(r, traits=Trait.STATIC_TYPE, type=None) if r.function is np.tril else r
    )
    df = adjoint.grad(module_from(PROGRAMS).masked)
    assert "general translation" not in adjoint.source(df, A)
    with np.errstate(all="ignore"):
        assert_allclose(df(A), [[0.5, 0], [0.25, 1]])


def test_a_rule_must_say_where_it_ties():
    for form, formulas in [
        (registry.elementwise, [None]),
        (registry.primitive, [[], []]),
        (registry.constant, []),
    ]:
        with pytest.raises(TypeError, match="tie"):
            form(object(), *formulas)


def uses_up_an_argument(definition):
    """Whether it returns nothing, or calls or stores into a parameter that it has not bound anew."""
    (function,) = ast.parse(textwrap.dedent(inspect.getsource(definition))).body
    nodes = [node for stmt in function.body for node in ast.walk(stmt)]
    rebound = {node.id for node in nodes if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store)}
    used = [node.func for node in nodes if isinstance(node, ast.Call)]
    used += [
        node.value for node in nodes if isinstance(node, ast.Subscript) and isinstance(node.ctx, ast.Store)
    ]
    given = set(inspect.signature(definition).parameters) - rebound
    returns = any(isinstance(node, ast.Return) and node.value for node in nodes)
    return not returns or any(getattr(node, "id", None) in given for node in used)


def test_a_composite_that_changes_or_calls_an_argument_says_so():
    registry.load_families()
    pure = [
        rule.definition for _, rule in rules() if isinstance(rule, registry.Composite) and not rule.writes
    ]
    distinct = {f.__code__: f for f in pure if inspect.isfunction(f) and f.__name__ != "<lambda>"}
    assert not [f for f in distinct.values() if uses_up_an_argument(f)]
    assert uses_up_an_argument(registry.rule_for(np.copyto).definition)
