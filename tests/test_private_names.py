"""When a library renames something that adjoint leans on, a derivative is slower or refused, and never crashes.

A library needs its own names. So each test misspells one in adjoint's code instead, which comes to the same.
"""

import contextlib
import importlib
import inspect
import os
import subprocess
import sys
import types

import numba
import numba.extending
import numpy as np
import pandas as pd
import pytest
from checking import slope
from scipy import interpolate, sparse

from adjoint import grad
from adjoint.driver import versions
from adjoint.errors import Refusal

X, W = np.array([0.3, 1.1, 2.5, 0.7]), np.array([1.0, -2.0, 3.0, 0.5])
KNOTS = np.arange(4.0)
EVERYTHING = bool(os.environ.get("ADJOINT_ALL_TESTS"))
LEANING = """jitted.calls jitted.frozen jitted.unified jitted.generators adapters.numba_loops adapters.pandas.groups
    adapters.sparse.cells adapters.sparse.entries adapters.interpolation.interpolators adapters.interpolation.grids
    adapters.interpolation.specialising backends.numba.jit backends.numba.pipeline backends.numba.direct.operations
    backends.numba.direct.wrapper backends.numba.direct.translator backends.numba.intrinsics.tasks
    dynamic.array_methods""".split()


def misspelt(code, name):
    def spelt(x):
        return misspelt(x, name) if inspect.iscode(x) else f"{x}_gone" if type(x) is str and x == name else x

    return code.replace(co_names=(*map(spelt, code.co_names),), co_consts=(*map(spelt, code.co_consts),))


@pytest.fixture
def lose(monkeypatch, tmp_path):
    monkeypatch.delenv("ADJOINT_STRICT")
    monkeypatch.setenv("ADJOINT_CACHE_DIR", str(tmp_path))

    def rename(name):
        count = 0
        for module in (importlib.import_module(f"adjoint.{module}") for module in LEANING):
            own = [x for x in vars(module).values() if getattr(x, "__module__", None) == module.__name__]
            methods = [x for cls in own if isinstance(cls, type) for x in vars(cls).values()]
            for f in filter(inspect.isfunction, map(inspect.unwrap, own + methods)):
                if (code := misspelt(f.__code__, name)) != f.__code__:
                    monkeypatch.setattr(f, "__code__", code)
                    count += 1
        assert count, f"nothing leans on {name}"

    versions.forget()
    yield rename
    versions.forget()


def chain(x):
    total = 0.0
    for i in range(len(x)):
        total += np.sin(x[i]) * x[i - 1]
    return total


def jitted():
    square = numba.njit(lambda x: x * x)
    return lambda x: square(x[0])


def nested():
    inner = numba.njit(lambda x: x * x)
    outer = numba.njit(lambda x: inner(x))
    return lambda x: outer(x[0])


def overloaded():
    def stub(x):
        raise NotImplementedError

    numba.extending.overload(stub)(lambda x: lambda x: x * x)
    square = numba.njit(lambda x: stub(x))
    return lambda x: square(x[0])


def configured():
    settings = types.ModuleType("settings")
    settings.scale = 3.0
    scaled = numba.njit(lambda x: settings.scale * x)
    return lambda x: scaled(x[0])


def vectorised():
    square = numba.vectorize(["float64(float64)"])(lambda x: x * x)
    return lambda x: square(x) @ W


def stencil():
    smoothed = numba.stencil(lambda a: a[-1] + a[1])
    return lambda x: smoothed(x) @ W


class Tagged(np.ndarray):
    def __array_ufunc__(self, ufunc, method, *args, **kwargs):
        return getattr(ufunc, method)(*map(np.asarray, args), **kwargs)


def subclass():
    return lambda x: x.view(Tagged).mean()


def curve(kind="linear"):
    return lambda x: interpolate.interp1d(KNOTS, x, kind, bounds_error=False, fill_value=x[0])([1.5, 7]).sum()


def cubic_curve():
    return curve("cubic")


def fitted_curve():
    spline = interpolate.UnivariateSpline(KNOTS, W)
    return lambda x: spline(x) @ W


def table(method="linear", asked=None):
    return lambda x: interpolate.RegularGridInterpolator([KNOTS], x, method)([1.5], asked)[0]


def cubic_table():
    return table("cubic")


def table_asked_for_cubic():
    return table(asked="cubic")


def cells(cls=sparse.dok_array):
    def f(x):
        a = cls((2, 2))
        a[0, 1] = x[0]
        a[0, 1] += x[1] ** 2
        return (a.tocsr() @ x[:2]).sum()

    return f


def rows():
    return cells(sparse.lil_array)


def whole_dok():
    return lambda x: sparse.coo_array(x.reshape(2, 2)).todok().toarray().ravel() @ W


def groups():
    keys = pd.Categorical(list("cacb"), categories=list("dabc"))
    return lambda x: pd.Series(x).groupby(keys, observed=False).sum().to_numpy() @ W


SLOWER = """_reduce _rebuild _Intrinsic _prefer_literal _get_return_status _optimize_functions _optimize_final_module
    _pass_builder _final_module FunctionIdentity PythonFunctionDescriptor ConfigStack insert_user_function magic_tuple
    disable_compile"""
REFUSED = {
    jitted: "_can_compile targetoptions type_annotation",
    nested: "_linking_libraries",
    overloaded: "_get_global_type _overload_func _jit_options cpu_target",
    configured: "_get_module_for_linking _compiler",
    vectorised: "_dispatcher",
    stencil: "kernel_ir",
    subclass: "numpy._core._methods",
    curve: "_kind _y _extrapolate",
    cubic_curve: "_spline",
    fitted_curve: "_eval_args",
    table: "_descending_dimensions",
    cubic_table: "_spline",
    table_asked_for_cubic: "_construct_spline",
    cells: "_dict",
    whole_dok: "_dict",
    rows: "_shape",
    groups: "_grouper",
}
USUAL = "_can_compile _kind _dict _grouper".split()


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", SLOWER.split() if EVERYTHING else ["magic_tuple"])
def test_a_kernel_is_only_slower(lose, name):
    lose(name)
    for _ in range(2):  # the second would read the disk cache
        assert grad(chain, backend="numba")(X) @ W == pytest.approx(slope(chain, X, W))
        versions.forget()


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    ("program", "name"),
    [(f, name) for f, names in REFUSED.items() for name in names.split() if EVERYTHING or name in USUAL],
)
def test_a_call_is_refused_at_the_users_line(lose, program, name):
    lose(name)
    (f := program())(X)
    with pytest.raises(Refusal) as caught:
        grad(f)(X)
    assert caught.value.chain[0].file == __file__


def test_a_tie_cannot_put_back_numbas_random_state(lose):
    lose("rnd_get_np_state_ptr")
    with pytest.raises(Refusal, match="has changed in numba"):
        grad(lambda x: 0.9 if x == 0.3 else 3 * x)(0.3)


def test_a_changed_signature_is_refused(monkeypatch):
    def _get_global_type(self, value, scope):
        raise NotImplementedError

    (f := overloaded())(X)
    monkeypatch.delenv("ADJOINT_STRICT")
    monkeypatch.setattr(numba.core.typing.Context, "_get_global_type", _get_global_type)
    with pytest.raises(Refusal, match="relies on `_get_global_type`"), pytest.warns(RuntimeWarning):
        grad(f)(X)


def caught(x):
    try:
        return curve()(x)
    except Exception:
        return 0.0 * x[0]


def suppressed(x):
    with contextlib.suppress(AttributeError):
        return curve()(x)
    return 0.0 * x[0]


class Lazy:
    def __init__(self, x):
        self.x = x

    @property
    def value(self):
        return curve()(self.x)


def defaulted(x):
    return getattr(Lazy(x), "value", 0.0 * x[0])


@pytest.mark.parametrize("f", [caught, suppressed, defaulted])
def test_the_users_handlers_cannot_hide_it(lose, f):
    lose("_kind")
    with pytest.raises(Refusal, match=r"relies on `_kind_gone`, which has changed in scipy \d"):
        grad(f)(X)


def test_the_users_own_mistake_stays_theirs():
    with pytest.raises(AttributeError, match="_kinds"):
        grad(lambda x: interpolate.interp1d(KNOTS, x)._kinds)(X)


WITHOUT_A_MODULE = """
import numba, pytest, adjoint
from test_private_names import X, W, chain, slope
numba.njit(lambda: 0)()  # Numba imports the rest of itself
del numba.core.compiler_lock.global_compiler_lock
assert adjoint.grad(chain, backend="numba")(X) @ W == pytest.approx(slope(chain, X, W))
df = adjoint.grad(chain)
with pytest.raises(adjoint.AdjointError, match="compiler_lock"):
    numba.njit(lambda x: df(x))(X)
"""


@pytest.mark.skipif(not EVERYTHING, reason="it takes a process of its own")
def test_the_back_end_cannot_be_imported():
    environment = os.environ | {"ADJOINT_STRICT": "0", "PYTHONPATH": os.pathsep.join(sys.path)}
    subprocess.run([sys.executable, "-c", WITHOUT_A_MODULE], env=environment, check=True)
