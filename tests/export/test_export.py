"""Exported modules: right without adjoint, and strict about what they were made for."""

import ast
import importlib
import inspect
import os
import subprocess
import sys
import textwrap
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pyflakes.checker
import pytest
from numpy.testing import assert_allclose

import adjoint
from adjoint.export.linker import Linker
from adjoint.ops.catalogue import catalogue
from adjoint.ops.registry import RECORDS, Composite

X = np.array([0.5, 1.0, 2.0])
VECTOR = ("--example", "np.ones(3)")
CUBES = "def f(x):\n    return np.sum(x**3)\n"


def save(text, name="model"):
    path = Path(f"{name}.py")
    path.parent.mkdir(exist_ok=True)
    path.write_text("import numpy as np\n" + textwrap.dedent(text), "utf-8")


def assert_standalone(text):
    tree = ast.parse(text)
    assert not [str(message) for message in pyflakes.checker.Checker(tree).messages]
    imports = [ast.unparse(x) for x in ast.walk(tree) if isinstance(x, (ast.Import, ast.ImportFrom))]
    assert not [line for line in imports if "adjoint" in line or "._" in line or " _" in line]


@pytest.fixture
def exported(command):
    """Saves model.py, exports a function of it, and imports the result. model.py itself is not loaded."""

    def export(text, *options, name="f"):
        save(text)
        status, _, complaint = command("export", f"model.py:{name}", "-o", "out.py", *options)
        assert status == 0, complaint
        assert_standalone(Path("out.py").read_text("utf-8"))
        return importlib.import_module("out")

    return export


def model():
    return importlib.import_module("model")


def refuses(call, message):
    with pytest.raises(TypeError, match=message):
        call()


def test_recursion(exported):
    text = "def f(x: float, n: int):\n    return x if n == 0 else x * f(x, n - 1) + 1.0\n"
    assert exported(text).f_grad(0.5, 9) == pytest.approx(adjoint.grad(model().f)(0.5, 9))


# Modes and signatures


def test_gradient_has_the_signature_and_takes_any_length(exported):
    text = "def f(w, X, /, scale=2.0, *, power=2):\n    return scale * np.sum((X @ w) ** power)\n"
    out = exported(text, "--example", "np.ones(2), np.ones((2, 2))")
    assert inspect.signature(out.f_grad) == inspect.signature(model().f)
    m = np.arange(12.0).reshape(4, 3)
    assert_allclose(out.f_grad(X, m), 4 * m.T @ m @ X)
    assert_allclose(out.f_grad(X, m, np.float64(1), power=3), 3 * m.T @ (m @ X) ** 2)
    assert_allclose(out.f_value_and_grad(X, m)[0], model().f(X, m))
    assert out.f_grad(np.arange(3), m).dtype == np.float64


def test_vjp_can_be_pulled_twice_and_checks_its_cotangent(exported):
    text = """
    def f(x, k):
        for _ in range(3):
            x = np.sin(k * x)
        return {"x": x, "rest": (k * k, 7)}
    """
    out = exported(text, "--mode", "vjp", "--wrt", "x", "--wrt", "k", "--example", "np.ones(2), 1.0")
    cotangent, x = {"x": X[::-1], "rest": (2.0, None)}, X.copy()
    value, pullback = out.f_vjp(x, 0.7)
    want = adjoint.vjp(model().f, X, 0.7)[1](cotangent)
    x[:], value["x"][:] = 9, 9
    value.clear()
    for _ in range(2):
        for got, part in zip(pullback(cotangent), want, strict=True):
            assert_allclose(got, part)
    refuses(lambda: pullback({"x": X[:1], "rest": None}), r"the cotangent\['x'\] has shape \(1,\)")
    refuses(lambda: pullback({"x": X}), "must have the same entries")


def test_complex_cotangents(exported):
    out = exported("def f(z):\n    return z * z\n", "--mode", "vjp", "--example", "1j")
    assert_allclose(out.f_vjp(1 + 2j)[1](3 - 1j), adjoint.vjp(model().f, 1 + 2j)[1](3 - 1j))


def test_jvp_takes_a_tangent_for_each_differentiated_parameter(exported):
    text = "def f(p, x):\n    return p['a'] * np.sqrt(x) + p['b']\n"
    out = exported(
        text, "--mode", "jvp", "--wrt", "x", "--wrt", "p", "--example", "dict(a=1., b=1.), np.ones(1)"
    )
    assert str(inspect.signature(out.f_jvp)) == "(p, x, d_x, d_p)"
    value, tangent = out.f_jvp({"a": 2.0, "b": 1.0}, X, d_x=X, d_p={"a": 1.0, "b": 3.0})
    assert_allclose([value, tangent], [2 * X**0.5 + 1, 2 * X**0.5 + 3])
    assert_allclose(out.f_jvp({"a": 2.0, "b": 1.0}, X, X, None)[1], X**0.5)
    refuses(lambda: out.f_jvp({"a": 2.0, "b": 1.0}, X, 1.0, None), "d_x has shape")


@pytest.mark.parametrize("example", [(), VECTOR])
def test_hessian_is_dense_and_runs_f_once(exported, capsys, example):
    out = exported(
        "def f(x):\n    print('ran')\n    return np.sum(x**3) + np.sum(x) ** 2\n", "--mode=hessian", *example
    )
    assert_allclose(out.f_hessian(X), np.diag(6 * X) + 2)
    assert capsys.readouterr().out == "ran\n"


def test_a_jacobian_as_the_target(exported):
    out = exported(
        "import adjoint\n@adjoint.jacfwd(wrt='x')\ndef f(k, x):\n    return k * np.cumsum(x * x)\n"
    )
    assert_allclose(out.f_jacobian(3.0, X), np.tril(np.tile(6 * X, (3, 1))))


def test_numpys_traps_still_spring(exported):
    text = "def f(x):\n    y = x[0]\n    for k in range(len(x) * 9):\n        y = y * x[1] + x[2]\n    return y\n"
    out = exported(text, *VECTOR)
    with np.errstate(all="raise"):
        assert_allclose(out.f_grad(X), [1, 27 * 0.5 + 27 * 26, 27])
        with pytest.raises(FloatingPointError):
            out.f_grad(X * 1e100)


def test_hessian_by_two_arguments(exported):
    text = "K = 2.0\ndef f(a, x):\n    return K * a * a * np.sum(x**2)\n"
    out = exported(text, "--mode=hessian", "--wrt=a", "--wrt=x", "--example=1.0, np.ones(1)")
    (aa, ax), (xa, xx) = out.f_hessian(3.0, X)
    assert_allclose([aa, *ax, *xa, *xx.ravel()], [4 * X @ X, *24 * X, *24 * X, *36 * np.eye(3).ravel()])


def test_library_results_and_formulas_that_are_not_inlined(exported):
    text = "def f(a, v):\n    return np.linalg.slogdet(a), np.convolve(a[0], v, mode='valid')\n"
    out = exported(text, "--mode=vjp", "--example=np.eye(2), np.ones(2)")
    (result, _), pullback = out.f_vjp(np.diag(X), X)
    assert_allclose(result.logabsdet, 0, atol=1e-15)
    assert_allclose(pullback(((None, 1.0), np.ones(1)))[0], np.diag(1 / X) + np.outer([1, 0, 0], X[::-1]))


def test_every_helper_can_be_carried():
    """Generated code may call any function of ours that has a rule, or any formula of a rule."""
    catalogue()
    linker, count = Linker(()), 0
    for function, rule in [(record.function, record.rule) for record in RECORDS.values() if record.rule]:
        formulas = [*getattr(rule, "formulas", ()), *getattr(rule, "jvps", ())]
        for helper in [function] * (not isinstance(rule, Composite)) + formulas:
            if str(getattr(helper, "__module__", "")).startswith(("adjoint.runtime", "adjoint.ops")):
                count += bool(linker.spell(helper))
    text = "\n\n".join([*linker.header(), *linker.definitions])
    assert_standalone(text)
    exec(text, {})
    assert count > 300


def test_starred_parameters(exported):
    text = "def f(x, *rest, **more):\n    return x * sum(rest) * more['k']\n"
    out = exported(text, "--example", "1.0, 2.0, 3.0, k=4.0")
    assert out.f_grad(1.0, 1.0, 2.0, k=5.0) == 15
    refuses(lambda: out.f_grad(1.0, 1.0, k=5.0), r"\*rest has 2")
    refuses(lambda: out.f_grad(1.0, 1.0, 2.0, j=5.0), "has the keys")


def test_a_decorated_target_keeps_its_options(exported):
    text = "import adjoint\n@adjoint.grad(wrt='b', has_aux=True)\ndef f(a, b):\n    return a * b * b, a + 1\n"
    assert exported(text).f_grad(2.0, 3.0) == (12, 3)


def test_a_derivative_of_a_decorated_target(exported):
    text = "import adjoint\nK = 2.0\n@adjoint.grad\ndef f(a):\n    return K * a**3\n"
    assert exported(text, "--mode", "jvp", "--example", "1.0").f_jvp(2.0, 1.0) == (24, 24)
    assert exported(text, "--wrt", "a", "--example", "1.0").f_grad(3.0) == 36


def test_names_that_clash_with_ours(exported):
    text = """
    unit = 3.0
    def f(value, saved, len, checked, expect_type, times, type=(1.0, 2.0), os=1.0):
        return np.sum(np.where(value > 0, value * saved * len * checked, 0) * expect_type * times * type[1] * unit)
    """
    out = exported(text, "--example", "np.ones(2), 1., 1., 1., 1., 1.")
    assert_allclose(out.f_grad(X, 1.0, 2.0, 1.0, 1.0, 5.0), [60] * 3)


def test_defaults(exported):
    text = """
    W = np.array([1.0, 2.0, 3.0])
    def square(x):
        return x * x
    def f(x, w=W, g=square, h=np.sin):
        return np.sum(w * g(x) + h(x))
    """
    out = exported(text, *VECTOR)
    assert_allclose(out.f_grad(X), [1, 4, 12] + np.cos(X))
    assert_allclose(out.f_grad(X, np.zeros(3)), np.cos(X))
    refuses(lambda: out.f_grad(X, g=np.exp), "g is left to its default")
    refuses(lambda: out.f_grad(X, h=np.exp), "h must be sin")
    model().W[:] = 0
    assert_allclose(out.f_grad(X), np.cos(X))


HEAT = """
def f(kappa, u0, steps):
    u = u0.copy()
    for _ in range(steps):
        u[1:-1] += kappa * (u[2:] - 2 * u[1:-1] + u[:-2])
    return np.sum(u**2)
"""


@pytest.mark.filterwarnings("error")
def test_native_code_runs_and_can_do_without_numba(exported, monkeypatch):
    out = exported(HEAT, "--backend=numba", "--example=0.1, np.ones(3), 1")
    want, text = adjoint.grad(model().f)(0.1, X, 20), Path("out.py").read_text()
    assert "numba.njit(" in text and os.getcwd() not in text
    assert_allclose(out.f_grad(0.1, X, 20), want)
    assert [x.latest is not None for x in vars(out).values() if isinstance(x, out.Kernel)] == [True]
    monkeypatch.setitem(sys.modules, "numba", None)
    with pytest.warns(UserWarning, match="runs its loops in Python"):
        exec(text, scope := {"__name__": "out"})
    assert_allclose(scope["f_grad"](0.1, X, 20), want)


# Kinds


def test_other_kinds_are_refused(exported):
    text = "def f(x, n, how, p):\n    return np.sum(x**n) * p['k'] if how == 'power' else 0.0\n"
    out = exported(text, "--example", "np.ones(2), 2, 'power', {'k': 1.0}")
    p = {"k": np.float64(2), "unread": object()}
    assert_allclose(out.f_grad(X, np.int64(2), "power", p), 4 * X)
    for args, message in [
        ((X[None], 2, "power", p), "x must be a 1-dimensional array of float64, but is a 2-dimensional"),
        ((X.astype("f"), 2, "power", p), "array of float32"),
        (([1.0], 2, "power", p), "is of type list"),
        ((np.ma.array(X), 2, "power", p), "is of type MaskedArray"),
        ((X, 2.5, "power", p), "n must be of type int"),
        ((X, 2, "other", p), "how must be 'power', but is 'other'"),
        ((X, 2, "power", {}), "missing: KeyError"),
        ((X, 2, "power", {"k": X}), r"p\['k'\] must be of type float"),
    ]:
        refuses(lambda args=args: out.f_grad(*args), message)


@pytest.mark.parametrize("example", [(), ("--example", "np.ones(2), np.ones(2)")])
def test_writes_happen_once_and_aliases_are_refused(exported, example):
    out = exported("def f(x, work):\n    work[:] += x\n    return np.sum(work * x)\n", *example)
    work = np.ones(3)
    assert_allclose(out.f_grad(X, work), 1 + 2 * X)
    assert_allclose(work, 1 + X)
    refuses(lambda: out.f_grad(work[::-1], work), "work, which is written to, shares no memory with x")
    refuses(lambda: out.f_grad(X, np.broadcast_to(1.0, 3)), "work can be written to")
    assert_allclose(work, 1 + X)


def test_a_check_with_no_message_of_its_own_is_quoted(exported):
    text = """
        import copy
        from types import SimpleNamespace

        def f(x, table, a, b):
            scale = 2.0 if "k" in table else 3.0
            scale *= 1.0 if hasattr(a, "extra") or a is b else 5.0
            pair = copy.deepcopy([a.w, b.w])
            return scale * np.sum(x * pair[0] * pair[1])
    """
    example = "np.ones(3), {'k': 1}, SimpleNamespace(w=np.ones(3)), SimpleNamespace(w=np.ones(3))"
    out = exported(text, "--example", example)
    a, b = SimpleNamespace(w=X.copy()), SimpleNamespace(w=X.copy())
    assert_allclose(out.f_grad(X, {"k": 0}, a, b), 10 * X**2)
    refuses(lambda: out.f_grad(X, {}, a, b), "'k' in table must be True, but is False")
    refuses(lambda: out.f_grad(X, {"k": 0}, a, a), "must be False, but is True")
    refuses(
        lambda: out.f_grad(X, {"k": 0}, SimpleNamespace(w=X, extra=1), b), r"hasattr\(a, 'extra'\) must be"
    )
    refuses(lambda: out.f_grad(X, {"k": 0}, a, SimpleNamespace(w=a.w)), r"len\(set\(map\(id, \[a.w, b.w")


@pytest.mark.parametrize(("term", "is_narrow"), [("x.astype('f4')", True), ("x  # not float32", False)])
def test_numpys_float_passes_for_pythons_unless_there_are_narrower_ones(exported, term, is_narrow):
    out = exported(
        f"def f(x, c):\n    y = c * {term}\n    return np.sum(y)\n", "--example", "np.ones(3), 2.0"
    )
    if is_narrow:
        refuses(lambda: out.f_grad(X, np.float64(2)), "c must be of type float")
    else:
        assert_allclose(out.f_grad(X, np.float64(2)), [2, 2, 2])


def test_a_function_that_is_passed_must_be_the_one_compiled_in(exported):
    text = """
    def scaled(k):
        return lambda x: k * x * x
    def shifted(k):
        return lambda x: k + x
    def f(x, g):
        return g(x)
    """
    out = exported(text, "--example", "1.0, scaled(1.0)")
    assert out.f_grad(3.0, model().scaled(5.0)) == 30
    refuses(lambda: out.f_grad(3.0, model().shifted(5.0)), "g must be model.scaled")


def test_without_an_example_any_rank_works_and_integers_too(exported):
    out = exported("def f(x, n):\n    return np.sum(x**n)\n")
    assert out.f_grad(2, 3) == 12
    assert_allclose(out.f_grad(np.outer(X, X), X), X * np.outer(X, X) ** (X - 1))
    refuses(lambda: out.f_grad(X * 1j, 2), "x must be a float64 or an array of them")


def test_without_an_example_only_what_must_be_a_scalar_is(exported):
    out = exported("import math\ndef f(a, x):\n    return math.sin(a) * np.sum(x)\n")
    assert_allclose(out.f_grad(0.5, np.eye(2)), 2 * np.cos(0.5))
    refuses(lambda: out.f_grad(X, X), "a must be of type float")


def test_annotations_are_kinds(exported):
    text = """
    from dataclasses import dataclass
    from numpy.typing import NDArray
    @dataclass
    class Spring:
        k: float
        rest: "np.ndarray[tuple[int], np.dtype[np.float32]]"
        def energy(self, x: NDArray[np.float32], picks: np.ndarray, ends: tuple[float, int], ws: list[float]):
            return self.k * np.sum((x - self.rest)[picks] ** 2) * ends[0] ** ends[1] * sum(ws)
    """
    out = exported(text, "--wrt", "self", "--wrt", "x", name="Spring.energy")
    args = model().Spring(2.0, X.astype("f")), np.ones(3, "f"), np.array([0, 2, 2]), (2.0, 3), [1.0, 0.5]
    (d_self, d_x), want = out.energy_grad(*args), adjoint.grad(model().Spring.energy, (0, 1))(*args)
    assert type(d_self) is model().Spring and d_x.dtype == np.float32
    assert_allclose([d_self.k, *d_self.rest, *d_x], [want[0].k, *want[0].rest, *want[1]], rtol=1e-6)


# What lies outside the function

GLOBALS = """
import adjoint
from math import pi
SCALE, CUBIC, TABLE = 2.0, False, {"w": np.array([1.0, np.pi, 1e-300])}
def helper(x):
    return x**3 if CUBIC else x**2
def f(x):
    return SCALE * pi * np.sum(TABLE["w"] * helper(x))
"""


def test_globals_are_frozen_until_their_module_is_loaded(exported):
    out, w = exported(GLOBALS, *VECTOR), np.array([1.0, np.pi, 1e-300])
    assert_allclose(out.f_grad(X), 4 * np.pi * w * X, rtol=1e-15)
    assert "model" not in sys.modules
    model().SCALE, model().TABLE["w"][0] = 3.0, 0.0
    assert_allclose(out.f_grad(X), 6 * np.pi * w * X * [0, 1, 1])
    model().CUBIC = True
    refuses(lambda: out.f_grad(X), "model.CUBIC must be False, but is True")
    model().CUBIC, model().SCALE = False, X
    refuses(lambda: out.f_grad(X), "model.SCALE must be of type float")


@pytest.mark.parametrize(
    ("text", "name", "change"),
    [
        ("def make(w):\n    return lambda x: np.sum(w * x)\nW = np.ones(3)\nf = make(W)\n", "f", "W"),
        (
            "class M:\n    W = np.ones(3)\n    def f(self, x):\n        return self.W @ x\nm = M()\n",
            "m.f",
            "M.W",
        ),
        (
            "class M:\n    def __call__(self, x):\n        return self.w @ x\nf = M()\nf.w = np.ones(3)\n",
            "f",
            "f.w",
        ),
        ("import functools\nW = np.ones(3)\nf = functools.partial(lambda w, x: w @ x, W)\n", "f", "W"),
    ],
)
def test_closures_instances_and_partials(exported, text, name, change):
    out = exported(text, *VECTOR, name=name)
    assert_allclose(out.f_grad(X), [1, 1, 1])
    assert "model" not in sys.modules
    eval(change, vars(model()))[1] = 5
    assert_allclose(out.f_grad(X), [1, 5, 1])


RULES_AND_SURGERY = """
import adjoint
from adjoint import checkpointed, stop_gradient
LIMIT = 0.5

@adjoint.custom_vjp
def clipped(x):
    return x
clipped.defvjp(lambda x: (x, None), lambda _, d: (np.clip(d, -LIMIT, LIMIT),))

@adjoint.custom_jvp
def rounded(x):
    return np.round(x)
@rounded.defjvp
def straight_through(primals, tangents):
    return rounded(*primals), tangents[0]

def plain(x):
    return x * x
adjoint.register_jvp(plain, lambda p, t: (p[0] * p[0], 7 * t[0]))

@adjoint.checkpoint
def layer(x):
    return np.tanh(x) * x

def rules(x):
    return np.sum(clipped(x) ** 2 / 4 + rounded(x) * x + plain(x))
def surgery(x):
    return np.sum(stop_gradient(x) * adjoint.hook(x, lambda d: -d))
def checkpoints(x):
    for _ in checkpointed(range(9), snapshots=2):
        x = np.sin(x) + x
    return np.sum(layer(x))
slope = adjoint.grad(lambda x: np.sum(np.sin(x)))
def nested(x):
    return np.sum(slope(x) * adjoint.vmap(lambda v: v * v)(x))
"""


@pytest.mark.parametrize("name", ["rules", "surgery", "checkpoints", "nested"])
def test_adjoints_own_features_are_compiled_in(exported, name):
    df = getattr(exported(RULES_AND_SURGERY, *VECTOR, name=name), f"{name}_grad")
    frozen = df(X)
    assert "model" not in sys.modules
    assert_allclose(frozen, adjoint.grad(getattr(model(), name))(X))
    model().LIMIT = 0.1
    assert_allclose(df(X), adjoint.grad(getattr(model(), name))(X))


def test_state_and_large_arrays_are_imported(exported):
    text = """
    RNG, CALLS, BIG = np.random.default_rng(0), np.zeros(1), np.ones(20_000)
    def f(x):
        CALLS[0] += 1
        return x * RNG.normal() * BIG.mean()
    """
    out = exported(text, "--example", "1.0")
    assert "model" not in sys.modules
    assert_allclose([out.f_grad(1.0), out.f_grad(1.0)], np.random.default_rng(0).normal(size=2))
    assert model().CALLS[0] == 2


def test_scipys_objects(exported):
    text = """
    from scipy import sparse, stats
    A, PRIOR = sparse.csr_array(np.triu(np.ones((3, 3)))), stats.norm(1.0, 2.0)
    def f(x):
        return np.sum(A @ x) + np.sum(PRIOR.logpdf(x))
    """
    assert_allclose(exported(text, *VECTOR).f_grad(X), [1, 2, 3] - (X - 1) / 4)


def test_changes_reach_the_users_objects(exported):
    text = """
    CALLS, HISTORY, STATS = 0, [], {"n": 0}
    class Log:
        count = 0
    def f(x, log, options):
        global CALLS
        CALLS += 1
        HISTORY.append(CALLS)
        STATS["n"] += 2
        Log.count += 3
        log.k += 1.0
        options["seen"] += 1.0
        return x * CALLS * log.k
    """
    out = exported(text, "--example", "1.0, __import__('types').SimpleNamespace(k=0.0), {'seen': 0.0}")
    log, options = SimpleNamespace(k=1.0), {"seen": 0.0}
    assert [out.f_grad(1.0, log, options) for _ in range(2)] == [2, 6]
    m = model()
    assert (m.CALLS, m.HISTORY, m.STATS, m.Log.count) == (2, [1, 2], {"n": 4}, 6)
    assert (log.k, options) == (3, {"seen": 2})


def test_a_script_may_import_its_own_derivative(exported):
    text = """
    from typing import NamedTuple
    if __name__ == "__main__":
        from out import f_grad
    class P(NamedTuple):
        a: float
    K = 2.0
    def f(p: P):
        return K * p.a
    if __name__ == "__main__":
        K = 5.0
        print(type(g := f_grad(P(1.0))) is P, g.a)
    """
    exported(text)
    assert subprocess.run([sys.executable, "model.py"], capture_output=True, text=True).stdout == "True 5.0\n"


def test_users_text_stays_text(exported):
    text = r'''
    KEY = "'\"\"\"\nraise SystemExit # coding: ascii \\"
    def f(größe, table):  # """ \N
        """Ends with a backslash \\"""
        return größe * table[KEY]
    '''
    out = exported(text, "--example", "1.0, {KEY: 2.0} # coding: ascii \u2028\x0c\n")
    assert out.f_grad(1.0, {model().KEY: 4.0}) == 4


def test_only_the_helpers_in_use_are_carried(exported):
    text = Path(exported(CUBES, *VECTOR).__file__).read_text()
    tree = ast.parse(text)
    defined = {x.name for x in tree.body if isinstance(x, (ast.FunctionDef, ast.ClassDef))}
    assert defined - {x.id for x in ast.walk(tree) if isinstance(x, ast.Name)} == {"f_grad"}
    assert len(text.splitlines()) < 90


# Refusals and files


@pytest.mark.parametrize(
    ("text", "options", "messages"),
    [
        (
            "def f(x, g):\n    y = 2 * x\n    return g(y)\n",
            (),
            ["known only at run time", "line 4", "--example"],
        ),
        ("import zlib\ndef f(x):\n    return zlib.crc32(x) * x.sum()\n", VECTOR, ["`crc32`", "line 4"]),
        (
            "def make():\n    class P:\n        a = 1.0\n    return P()\ndef f(x, p):\n    return x * p.a\n",
            ("--example", "1.0, make()"),
            ["make.<locals>.P", "top level"],
        ),
    ],
)
def test_refusals(command, text, options, messages):
    save(text)
    status, output, complaint = command("export", "model.py:f", "-o", "out.py", *options)
    assert (status, output, os.listdir()) == (1, "", ["model.py"])
    assert all(message in complaint for message in messages), complaint


def test_check(command):
    export = ("export", "model.py:f", "-o", "out.py", *VECTOR)
    save(CUBES)
    assert command(*export, "--check")[0] == 1 and not Path("out.py").exists()
    assert command(*export)[0] == command(*export, "--check")[0] == 0
    first = Path("out.py").read_bytes()
    assert (
        first.startswith(b"# Generated by `adjoint export`, format 1.") and os.getcwd().encode() not in first
    )
    Path("out.py").write_bytes(crlf := first.replace(b"\n", b"\r\n"))
    assert command(*export, "--check")[0] == 0
    save(CUBES.replace("3", "4"))
    status, _, complaint = command(*export, "--check")
    assert status == 1 and "out of date" in complaint and Path("out.py").read_bytes() == crlf
    assert command(*export)[0] == command(*export, "--check")[0] == 0


def test_every_process_writes_the_same_text(command):
    save(GLOBALS)
    here = command("export", "model.py:f", "-o", "-", *VECTOR)[1]
    there = [sys.executable, "-m", "adjoint", "export", "model:f", "-o", "-", *VECTOR]
    assert subprocess.run(there, capture_output=True, text=True).stdout == here


@pytest.mark.parametrize(
    "content", [b"", b"\xff\xfe", b"x = 1\n", b"# Generated by `adjoint export`, format 99. Do not edit"]
)
def test_other_files_are_left_alone(command, content):
    save(CUBES)
    Path("out.py").write_bytes(content)
    status, _, complaint = command("export", "model.py:f", "-o", "out.py")
    assert status == 1 and "out.py" in complaint and Path("out.py").read_bytes() == content


def test_an_interrupted_export_leaves_the_old_file(command, monkeypatch):
    save(CUBES)
    command("export", "model.py:f", "-o", "out.py")
    os.chmod("out.py", 0o640)
    os.symlink("out.py", "link.py")
    before = Path("out.py").read_bytes()

    def interrupt(_):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(os, "fsync", interrupt)
        assert command("export", "model.py:f", "-o", "out.py", *VECTOR)[0] == 130
    assert Path("out.py").read_bytes() == before and sorted(os.listdir()) == ["link.py", "model.py", "out.py"]
    assert command("export", "model.py:f", "-o", "link.py", *VECTOR)[0] == 0
    assert Path("out.py").read_bytes() != before and os.stat("out.py").st_mode & 0o777 == 0o640
    assert command("export", "model.py:f", "-o", "missing/out.py")[0] == 2


# Constants and messages


def test_the_value_of_an_enum_member(exported):
    text = """
    import enum

    class Scale(enum.Enum):
        SMALL = 2
        LARGE = 3.5

    CHOSEN = Scale.SMALL

    def f(x):
        return np.sum(x**2) * CHOSEN.value * Scale.LARGE.value * len(CHOSEN.name)
    """
    out = exported(text, *VECTOR)
    assert_allclose(out.f_grad(X), 70 * X)
    gradient = adjoint.grad(model().f)
    assert_allclose(gradient(X), 70 * X)
    model().CHOSEN = model().Scale.LARGE
    assert_allclose(gradient(X), 122.5 * X)
    refuses(lambda: out.f_grad(X), "CHOSEN must be <Scale.SMALL: 2>, but is <Scale.LARGE: 3.5>")


def test_a_changed_function_is_named(exported):
    out = exported("FN = np.sin\ndef f(x):\n    return np.sum(FN(x))\n", *VECTOR)
    model().FN = np.cos
    refuses(lambda: out.f_grad(X), "FN must be sin, but is cos")


@pytest.mark.parametrize(
    ("expression", "reason"),
    [
        ("quad(np.sin, 0, x[0])[0]", "`quad` of scipy.integrate is followed only at run time"),
        ("TABLE['a'].to_numpy() @ x", "`DataFrame.__getitem__` of pandas is followed only at run time"),
        ("np.outer(x, x).ravel('K')[1]", "the order 'K' follows an array's layout"),
    ],
)
def test_the_reason_names_what_was_written(command, expression, reason):
    head = "import pandas\nfrom scipy.integrate import quad\nTABLE = pandas.DataFrame({'a': np.ones(3)})\n"
    save(f"{head}def f(x):\n    return {expression}\n")
    status, _, complaint = command("export", "model.py:f", "-o", "out.py", *VECTOR)
    assert status and reason in complaint
