"""Each entry of docs/packages.md is true. `make packages` installs the packages and runs this; `make test` does not."""

import importlib.metadata
import importlib.util
import sys

import listing
import numpy as np
import pytest

import adjoint

pytestmark = pytest.mark.filterwarnings("ignore")


@pytest.mark.parametrize("case", [*listing.cases()], ids=lambda case: case.name)
def test_reverse_and_forward(case, monkeypatch):
    assert importlib.metadata.version(case.package) == listing.VERSIONS[case.package]
    monkeypatch.delenv("ADJOINT_STRICT")  # as a user runs it
    monkeypatch.syspath_prepend(listing.BENCHMARKS)
    from differences import TOLERANCE, disagreement

    spec = importlib.util.spec_from_file_location(f"{case.path.stem}_cases", case.path)
    monkeypatch.setitem(sys.modules, spec.name, module := importlib.util.module_from_spec(spec))
    spec.loader.exec_module(module)
    f, x = getattr(module, case.name)()
    x = np.array(x, float)
    value, gradient = adjoint.value_and_grad(f)(x.copy())
    assert disagreement(f, x, value, gradient) is None
    direction = np.random.default_rng(1).normal(size=x.shape) * np.where(x == 0, 1, x)
    terms, (_, slope) = gradient * direction, adjoint.jvp(f, (x.copy(),), (direction,))
    assert abs(slope - terms.sum()) <= TOLERANCE * np.linalg.norm(terms)
