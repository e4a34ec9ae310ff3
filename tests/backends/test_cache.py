"""The disk cache saves compiling, and whatever is wrong with it only costs that."""

import numba
import pytest

from adjoint import grad
from adjoint.backends.numba import cache

PROGRAM = """
def f(x, n):
    for _ in range(n):
        x = x * {}
    return x
"""


@pytest.fixture
def run(module_from, monkeypatch, tmp_path):
    """Differentiates a fresh copy of the program. Gives the gradient, and whether Numba compiled it."""
    monkeypatch.setenv("ADJOINT_CACHE_DIR", str(tmp_path / "cache"))
    count = iter(range(100))

    def run(factor):
        df = grad(module_from(PROGRAM.format(factor), f"program_{next(count)}").f, backend="numba")
        with numba.core.event.install_recorder("numba:compile") as recorder:
            return df(1.0, 2), bool(recorder.buffer)

    return run


def test_an_entry_serves_only_the_same_code(run):
    assert [run(2.0), run(2.0), run(3.0)] == [(4, True), (4, False), (9, True)]


def test_a_damaged_or_misplaced_entry_is_compiled_again(run):
    run(2.0)
    (first,) = cache.folder().iterdir()
    run(3.0)
    (second,) = set(cache.folder().iterdir()) - {first}
    second.write_bytes(first.read_bytes())
    first.write_bytes(first.read_bytes()[:-100])
    assert [run(2.0), run(3.0), run(3.0)] == [(4, True), (9, True), (9, False)]


def test_a_folder_that_cannot_be_made_is_no_error(run):
    cache.folder().write_text("a file is in the way")
    assert run(2.0) == (4, True)


def test_a_kernel_runs_if_numba_cannot_store_it(monkeypatch):
    def f(x):
        for _ in range(11):
            x = x * 0.913
        return x

    monkeypatch.delattr("numba.core.compiler.CompileResult._reduce")
    assert grad(f, backend="numba")(1.0) == pytest.approx(0.913**11)
