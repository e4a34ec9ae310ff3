"""The list of passes: switching one off, dumping the IR after one, and naming the one that breaks it."""

import functools
import itertools

import numpy as np
import oracle
import pytest
import run
from case import Case

import adjoint
from adjoint.driver import compiler, switches, versions
from adjoint.driver.passes import GENERAL, SPECIALISED, each_body
from adjoint.driver.runner import Pass
from adjoint.errors import UsageError
from adjoint.ir.verify import InvalidIR

OPTIONAL = [step.name for step in SPECIALISED if step.optional]
ON_NUMPY = [name for name in OPTIONAL if name not in ("drop-singularity-notes", "dce-after-writes")]
"""The first of these two acts only on kernels. The second is the same function as every other `dce`."""


def factorise(a):
    a = a @ a.T + np.eye(3)
    for j in range(len(a)):
        for k in range(j):
            a[j, j] -= a[j, k] * a[j, k]
        a[j, j] = np.sqrt(a[j, j])
    return np.sum(a * a)


def recurrence(w, xs):
    h = xs[0]
    for x in xs:
        h = np.tanh(w @ h + x)
    return np.sum(h)


def long_loop(x):
    total = 0.0
    for i in range(len(x)):
        if x[i] > 0:
            total += np.sqrt(x[i]) * x[i]
    return total


def of_normals(f, *shapes):
    return Case(f, lambda rng: tuple(rng.normal(size=shape) for shape in shapes))


def from_the_corpus(name):
    file = next(run.HERE.glob(f"*/{name.partition('.')[0]}.py"))
    return next(case for found, case, _ in run.collect([str(file)]) if found == name)


def layers(a):
    x = a[0]
    for row in [np.sin(row) for row in a]:
        x = np.tanh(x * row)
    return x.sum()


def projections(x, w):
    total = np.sum(np.sin(x.reshape(2, 64, -1) @ w))
    for i in range(len(x)):
        total += np.sum(np.sin(x[i] @ w[:, i:]))
    return total


CASES = {
    "projections": of_normals(projections, (128, 64), (64, 128)),
    "layers": of_normals(layers, (3, 3)),
    "factorise": of_normals(factorise, (3, 3)),
    "recurrence": of_normals(recurrence, (3, 3), (4, 3)),
    "long_loop": of_normals(long_loop, 5000),
} | {
    name: from_the_corpus(name)
    for name in [
        "aliasing.repeated_index_plus_equals_versus_add_at",
        "array_writes.equal_expressions_are_distinct_arrays",
        "calls_control.dead_results_keep_their_effects",
        "escapes.float_and_item_keep_the_derivative",
        "known_faults.first_branch_is_constant",
        "ordinary_ties.normalised_weights_are_checked",
    ]
}


def derivatives(case):
    """The value and gradient, and the value and tangent."""
    df = adjoint.value_and_grad(case.f, case.argnums)
    along = run.tangents(case, *next(run.probes(case))[:2])
    found = df(*run.fresh(case)), adjoint.jvp(case.f, run.fresh(case), along)
    assert df.latest.reason is None
    return [leaf for _, leaf in oracle.leaves(found)]


@functools.cache
def with_every_pass(name):
    """The derivatives, and the passes that changed the IR."""
    versions.forget()
    with switches.collecting_dumps(switches.passes_named("all", "")) as texts:
        found = derivatives(CASES[name])
    dumps = [text.removeprefix("# after ").split("\n", 1) for text in texts]
    return found, {step for (_, before), (step, after) in itertools.pairwise(dumps) if before != after}


@pytest.mark.parametrize("skipped", [*ON_NUMPY, "all"])
def test_the_derivative_is_the_same_without_an_optional_pass(skipped, monkeypatch):
    """Only the programs that the pass changes are compiled again."""
    names = [name for name in CASES if skipped in (*with_every_pass(name)[1], "all")]
    monkeypatch.setenv("ADJOINT_SKIP_PASSES", skipped)
    assert names, "add a program that this pass changes to CASES"
    for name in names:
        for got, want in zip(derivatives(CASES[name]), with_every_pass(name)[0], strict=True):
            np.testing.assert_allclose(got, want, 1e-10, 1e-13, err_msg=name)


def test_numba_without_the_optional_passes(monkeypatch):
    x = np.array([1.0, -1.0, 4.0])
    for skipped in [*OPTIONAL, "all"]:
        monkeypatch.setenv("ADJOINT_SKIP_PASSES", skipped)
        df = adjoint.grad(long_loop, backend="numba")
        assert "= Kernel(" in adjoint.source(df, x), skipped
    np.testing.assert_allclose(df(x), [1.5, 0.0, 3.0])


def twice(x):
    return np.sin(x) * np.sin(x)


def test_versions_with_and_without_a_pass_are_cached_apart(monkeypatch):
    usual = adjoint.grad(twice)
    text = adjoint.source(usual, 1.0)
    monkeypatch.setenv("ADJOINT_SKIP_PASSES", "cse, late-cse")
    assert adjoint.source(adjoint.grad(twice), 1.0) != text == adjoint.source(usual, 1.0)


def test_the_variable_dumps_when_a_function_is_compiled(monkeypatch, capsys):
    monkeypatch.setenv("ADJOINT_DUMP_AFTER", "cse")
    df = adjoint.grad(lambda x: twice(x))
    df(1.0), df(2.0)
    out, dump = capsys.readouterr()
    assert out == "" and dump.startswith("# after cse\ndef ") and dump.count("numpy.sin(%x)") == 1


@pytest.mark.parametrize("strict", "01")
@pytest.mark.parametrize(
    ("variable", "name", "message"),
    [
        ("ADJOINT_SKIP_PASSES", "place-copies", "the pass 'place-copies' is required"),
        ("ADJOINT_SKIP_PASSES", "cse,nothing", "there is no pass 'nothing'"),
        ("ADJOINT_DUMP_AFTER", "nothing", "there is no pass 'nothing'"),
    ],
)
def test_a_wrong_name_in_a_variable(variable, name, message, strict, monkeypatch):
    monkeypatch.setenv("ADJOINT_STRICT", strict)
    monkeypatch.setenv(variable, name)
    with pytest.raises(UsageError, match=f"{variable}: {message}"):
        adjoint.grad(lambda x: x * x)(1.0)


@pytest.mark.parametrize("position", [1, len(SPECIALISED)])
def test_the_pass_that_breaks_the_ir_is_named(position, monkeypatch):
    faulty = Pass("faulty", each_body(lambda body: body.stmts.pop(0)))
    monkeypatch.setattr(compiler, "SPECIALISED", [*SPECIALISED[:position], faulty, *SPECIALISED[position:]])
    with pytest.raises(
        InvalidIR, match=r"the pass 'faulty' broke the IR of \w+: %\w+ is read outside its scope"
    ):
        adjoint.grad(lambda x: twice(x))(1.0)


def test_names_are_unique():
    names = [step.name for step in (*SPECIALISED, *GENERAL)]
    assert len({*names, "all"}) == len(names) + 1
