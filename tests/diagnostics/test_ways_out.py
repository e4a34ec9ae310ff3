"""A refusal from inside a package offers only what its user can do. Each offer is taken up here."""

import importlib
import re
import sys

import numpy as np
import pytest

import adjoint
from adjoint.ops.user_rules import REGISTERED

KERNELS = """
import struct

from scipy.special import struve


def cell(x):
    return struct.pack("d", x)[-1] % 2 + 1


def wave(x):
    return 2 * struve(0.0, x)


def tabled(x):
    return x * cell(x)


def fill(x, out):
    out[0] = struct.unpack("d", struct.pack("d", x))[0] ** 2


def square(x):
    out = [0.0]
    fill(x, out)
    return out[0]


class Model:
    def __init__(self, x):
        self.x = x

    def run(self):
        return struct.unpack("d", struct.pack("d", self.x))[0] ** 2
"""


@pytest.fixture
def package(tmp_path, monkeypatch):
    (folder := tmp_path / "site-packages" / "waves").mkdir(parents=True)
    (folder / "_kernels.py").write_text(KERNELS)
    (folder / "__init__.py").write_text("from waves._kernels import Model, cell, square, tabled, wave")
    monkeypatch.syspath_prepend(folder.parent)
    before = dict(REGISTERED)
    yield importlib.import_module("waves")
    del sys.modules["waves"], sys.modules["waves._kernels"]
    REGISTERED.clear()
    REGISTERED.update(before)


def refusal_of(f):
    with pytest.raises(adjoint.AdjointError) as caught:
        adjoint.grad(f)(1.0)
    assert re.search(r'(?s)test_ways_out\.py", line \d+.*_kernels\.py", line \d+', str(caught.value))
    return caught.value


def take_up(refusal, function, **names):
    (offer,) = re.findall(rf"`(adjoint\.{function}\(.*?\))`", refusal.way_out)
    eval(offer, sys.modules | names)


def test_a_rule_from_outside(package):
    from scipy.special import struve

    def f(x):
        return package.wave(x)

    refusal = refusal_of(f)
    assert "`wave`" in refusal.cause and "`struve`" in refusal.cause
    take_up(
        refusal,
        "register_vjp",
        fwd=lambda v, x: (struve(v, x), x),
        bwd=lambda x, d: (None, d * (2 / np.pi - struve(1, x))),
    )
    assert adjoint.grad(f)(1.0) == pytest.approx((f(1 + 1e-6) - f(1 - 1e-6)) / 2e-6)


def test_no_rule_is_offered_for_a_function_that_only_writes(package):
    def f(x):
        return package.square(x)

    take_up(
        refusal_of(f), "register_vjp", fwd=lambda x: (package.square(x), x), bwd=lambda x, d: (2 * x * d,)
    )
    assert adjoint.grad(f)(3.0) == 6


def test_a_function_that_only_decides(package):
    def f(x):
        return package.tabled(x)

    take_up(refusal := refusal_of(f), "nondifferentiable")
    assert "(waves.cell)" in refusal.way_out
    assert adjoint.grad(f)(1.0) == package.cell(1.0)


def test_a_rule_for_a_function_of_ones_own(package):
    def f(x):
        return package.Model(x).run()

    way_out = refusal_of(f).way_out
    assert "adjoint.custom_vjp" in way_out and "register" not in way_out
    wrapped = adjoint.custom_vjp(f)
    wrapped.defvjp(lambda x: (f(x), x), lambda x, d: (2 * x * d,))
    assert adjoint.grad(wrapped)(3.0) == 6
