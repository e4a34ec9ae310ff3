"""Each entry of docs/packages.md is true. `make packages` installs the packages and runs this; `make test` does not."""

import importlib.metadata
import importlib.util
import multiprocessing
import sys
from concurrent.futures import ProcessPoolExecutor

import listing
import numpy as np
import pytest

import adjoint

pytestmark = pytest.mark.filterwarnings("ignore")
CASES = [*listing.cases()]


def check(case):
    """Reverse mode against central differences, and forward mode against reverse."""
    from differences import TOLERANCE, disagreement

    spec = importlib.util.spec_from_file_location(f"{case.path.stem}_cases", case.path)
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    f, x = getattr(module, case.name)()
    x = np.array(x, float)
    value, gradient = adjoint.value_and_grad(f)(x.copy())
    assert disagreement(f, x, value, gradient) is None, case.name
    direction = np.random.default_rng(1).normal(size=x.shape) * np.where(x == 0, 1, x)
    terms, (_, slope) = gradient * direction, adjoint.jvp(f, (x.copy(),), (direction,))
    assert abs(slope - terms.sum()) <= TOLERANCE * np.linalg.norm(terms), case.name


@pytest.mark.parametrize("package", sorted({case.package for case in CASES}))
def test_package(package, monkeypatch):
    """In a process of its own, since some packages patch NumPy, or each other."""
    assert importlib.metadata.version(package) == listing.VERSIONS[package]
    monkeypatch.delenv("ADJOINT_STRICT")  # as a user runs it
    monkeypatch.syspath_prepend(listing.BENCHMARKS)
    with ProcessPoolExecutor(1, multiprocessing.get_context("fork")) as process:
        for case in CASES:
            if case.package == package:
                process.submit(check, case).result()
