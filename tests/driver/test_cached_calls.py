"""A call like the one before takes a short cut, which must notice all that has changed."""

import subprocess
import sys

import numpy as np
import pytest

import adjoint

SCALE = 2.0


def weighted(x, weight=1.0):
    return SCALE * weight * np.sum(x * x)


def test_each_change_after_a_repeated_call_is_noticed(monkeypatch):
    df, x = adjoint.grad(weighted), np.ones(2)
    changes = [
        (lambda: df(x, 3.0), 12.0 * x),
        (lambda: df(x, weight=5.0), 20.0 * x),
        (lambda: df(x.astype(np.float32)), 4 * x.astype(np.float32)),
        (lambda: df(np.ones((2, 2))), np.full((2, 2), 4.0)),
        (lambda: df(np.ones(2, int)), 4.0 * x),
    ]
    for call, expected in changes:
        df(x), df(x)
        for _ in range(2):
            np.testing.assert_array_equal(call(), expected, strict=True)
    df(x), df(x)
    with pytest.raises(TypeError):
        df(x, 1.0, 2.0)
    monkeypatch.setitem(globals(), "SCALE", 3)
    np.testing.assert_array_equal(df(x), 6.0 * x)


def test_a_rule_registered_after_a_repeated_call_is_used():
    def inner(x):
        return x * x

    df = adjoint.grad(lambda x: inner(x))
    assert [df(3.0), df(3.0)] == [6.0, 6.0]
    adjoint.register_jvp(inner, lambda primals, tangents: (inner(*primals), 7 * tangents[0]))
    assert df(3.0) == 7.0


def test_a_gradient_loads_no_more_than_it_needs(tmp_path):
    script = tmp_path / "first.py"
    script.write_text(
        "import sys, adjoint\n"
        "assert adjoint.grad(lambda x: x * x)(3.0) == 6.0\n"
        "assert not {'adjoint.api.public', 'numpy.polynomial', 'scipy', 'numba'} & {*sys.modules}\n"
        "assert not {'adjoint.dynamic.session', 'adjoint.ties.settling'} & {*sys.modules}\n"
        "assert adjoint.grad(lambda x: 0.0 if x == 0 else 2 * x)(0.0) == 2.0\n"
        "assert adjoint.grad(lambda x: x * adjoint.stop_gradient(x))(3.0) == 3.0\n"
    )
    subprocess.run([sys.executable, script], check=True)
