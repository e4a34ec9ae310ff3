"""Every rule against finite differences: in both modes, at second order, and with and without the analyses."""

import copy
import importlib
import warnings
from pathlib import Path

import numpy as np
import pytest
from ops.table import LEFT_OUT, SAMPLES, rules

import adjoint
from adjoint.ops import registry
from adjoint.runtime import trees
from adjoint.runtime.modules import defining_module

for path in sorted(Path(__file__).with_name("samples").glob("*.py")):
    importlib.import_module(f"ops.samples.{path.stem}")

CASES = [
    pytest.param(sample, dtype, id=f"{sample.name}-{np.dtype(dtype).name}")
    for sample in SAMPLES
    for dtype, wanted in [(np.float64, True), (np.complex128, sample.complex), (np.float32, sample.single)]
    if wanted
]


def floats(tree):
    return [leaf for leaf in trees.leaves(tree) if trees.is_inexact(leaf)]


def random_like(tree, seed):
    rng = np.random.default_rng(seed)

    def draw(x):
        if not trees.is_inexact(x):
            return None
        value = rng.normal(size=np.shape(x)) + (
            1j * rng.normal(size=np.shape(x)) if np.iscomplexobj(x) else 0
        )
        return np.asarray(value, x.dtype) if isinstance(x, np.ndarray) else type(x)(value)

    return trees.map_leaves(draw, tree)


def inner(a, b):
    return sum(np.vdot(x, y).real for x, y in zip(floats(a), floats(b), strict=True))


def slope(f, args, direction, h=1e-4):
    def at(step):
        moved = [x + step * v for x, v in zip(args, direction)]
        return floats(f(*(np.asarray(m) if isinstance(x, np.ndarray) else m for m, x in zip(moved, args))))

    return [(8 * (c - b) - (d - a)) / (12 * h) for a, b, c, d in zip(*(at(k * h) for k in (-2, -1, 1, 2)))]


def assert_close(got, want, tolerance):
    for x, y in zip(floats(got), floats(want), strict=True):
        assert np.shape(x) == np.shape(y)
        np.testing.assert_allclose(x, y, rtol=tolerance, atol=tolerance * (1 + np.max(np.abs(y), initial=0)))


def weighted(f, weights):
    def loss(*args):
        value = f(*args)
        total = 0.0
        for part, weight in zip(value if isinstance(value, (tuple, list)) else [value], weights):
            if weight is not None:
                total = total + np.sum(np.real(np.conj(weight) * part))
        return total

    return loss


@pytest.mark.parametrize(("sample", "dtype"), CASES)
def test_rule(sample, dtype, analyses):
    f, args = sample.f, sample.arguments(dtype)
    exact = sample.arguments(np.float64) if dtype is np.float32 else args
    tolerance = 5e-3 if dtype is np.float32 else 1e-6
    want = f(*copy.deepcopy(args))
    assert floats(want), "the sample returns nothing that has a derivative"
    direction, weights = random_like(args, 1), random_like(want, 2)
    along = slope(f, exact, random_like(exact, 1))

    with warnings.catch_warnings():
        warnings.simplefilter("error")
        value, tangent = adjoint.jvp(f, copy.deepcopy(args), direction)
        again, pullback = adjoint.vjp(f, *copy.deepcopy(args))
        gradients = pullback(weights)
    for got in (value, again):
        assert_close(got, want, tolerance * 1e-2)
        assert [np.asarray(x).dtype for x in floats(got)] == [np.asarray(x).dtype for x in floats(want)]
    assert_close(tangent, along, tolerance)
    assert [(np.shape(g), np.asarray(g).dtype) for g in gradients] == [(np.shape(x), dtype) for x in args]
    scale = 1 + sum(np.linalg.norm(np.ravel(x)) for x in along)
    assert inner(gradients, direction) == pytest.approx(inner(weights, along), abs=tolerance * scale)

    if sample.order > 1 and dtype is not np.float32:
        loss = weighted(f, weights if isinstance(want, (tuple, list)) else [weights])
        gradient = adjoint.grad(loss, tuple(range(len(args))))
        curvature = slope(gradient, args, direction)
        assert_close(adjoint.jvp(gradient, copy.deepcopy(args), direction)[1], curvature, 1e-5)
        assert_close(adjoint.vjp(gradient, *copy.deepcopy(args))[1](direction), curvature, 1e-5)


@pytest.mark.parametrize("sample", SAMPLES, ids=lambda sample: sample.name)
def test_rule_in_a_batch(sample):
    args = sample.arguments(np.float64)
    want, argnums = sample.f(*copy.deepcopy(args)), tuple(range(len(args)))
    loss = weighted(sample.f, random_like(want if isinstance(want, (tuple, list)) else [want], 2))
    both = adjoint.value_and_grad(loss, argnums)
    batch = [np.array([x, x * (1 + 1e-3), x * (1 - 2e-3)]) for x in args]
    singly = [floats(both(*(x[k].copy() for x in batch))) for k in range(3)]
    assert_close(adjoint.vmap(both)(*copy.deepcopy(batch)), [*map(np.array, zip(*singly))], 1e-9)
    assert_close(adjoint.jacfwd(loss, argnums)(*(x[0].copy() for x in batch)), singly[0][1:], 1e-8)


def is_part_of_formulas(function):
    """test_tails.py and the tests of ties reach these through second derivatives."""
    return defining_module(function).startswith(
        ("adjoint.ops.", "adjoint.runtime.asymptotics", "adjoint.runtime.ties")
    )


def test_every_rule_has_a_sample():
    for library in registry.FAMILIES:
        importlib.import_module(library)
    registry.load_families()
    covered = {
        c if isinstance(c, str) else registry.key_of(c)
        for sample in SAMPLES + LEFT_OUT
        for c in sample.covers
    }
    sampled = {id(rule) for function, rule in rules() if registry.key_of(function) in covered}
    missing = [
        function
        for function, rule in rules()
        if id(rule) not in sampled and not isinstance(rule, registry.Constant)
        if not (getattr(rule, "partials", None) and is_part_of_formulas(function))
    ]
    for name, definition in (registry.METHODS | registry.ATTRIBUTES).items():
        if f".{name}" not in covered and registry.rule_for(definition) is None:
            missing.append(f".{name}")
    assert not missing
