"""Functions whose code is not simply what their file compiles to."""

import ast
import functools
import textwrap
from pathlib import Path

import numpy as np
import pytest
from checking import check

from adjoint import AdjointError, grad, jvp

X = [0.3, 1.1, 2.5]
BRANCHING = "def f(x):\n    return x * x if x > 0 else -x"


def g(*args, **kwargs):
    return sum((k + 1) * np.sin(x) for k, x in enumerate([*args, *kwargs.values()]))


def generated(text, file="<string>"):
    exec(compile(text, file, "exec"), scope := {"g": g, "np": np})
    return scope["f"]


@pytest.mark.parametrize(
    "text",
    [
        "def f(x, /, *args, k=2.0, **kwargs):\n    return g(x, *args, x * k, k=k, **kwargs, last=x)",
        "def f(*args, **kwargs):\n    'A docstring.'\n    args = list(args)\n"
        "    args[0] = g(args[0])\n    return g(*args)",
        "import numpy as np\ndef f(x):\n    a, b, c = x\n    a *= -b\n"
        "    return g(np.exp(a), k=(-2.0) ** len(x) * c) * x[1:]",
        "f = lambda x: np.array([1, 2, 3]) * x[::-1] * (x > 1) + {'a': x, 'b': 2}['a'].sum()",
        "def make(k):\n    def f(x):\n        g(x)\n        return k / x\n    return f\nf = make(3.0)",
    ],
    ids=["forwarding", "mapping", "unpacking", "formula", "closure"],
)
def test_code_without_branches_is_decompiled(text):
    check(generated(text), X, order=1)


def test_a_wrapper_that_is_compiled_under_the_name_of_a_file(analyses):
    wrapper = functools.wraps(g)(generated("def f(x):\n    return g(x, x)", __file__))
    assert grad(wrapper)(0.0) == 3


def test_a_wrong_guess_is_not_used(monkeypatch):
    monkeypatch.setattr(
        "adjoint.frontend.source.guessed_lines", lambda code: ["def f(x):", "    return 3 * x"]
    )
    with pytest.raises(AdjointError, match="source cannot be found"):
        grad(generated("def f(x):\n    return 2 * x"))(1.0)


def test_generated_code_is_not_said_to_be_edited():
    def plain(x):
        return x * x if x > 0 else -x

    wrapper = functools.wraps(plain)(generated(BRANCHING, __file__))
    with pytest.raises(AdjointError, match="__wrapped__") as caught:
        grad(wrapper)(3.0)
    assert "changed" not in str(caught.value)
    assert grad(wrapper.__wrapped__)(3.0) == 6


def test_a_function_that_a_decorator_has_rewritten_is_not_said_to_be_edited(module_from):
    program = module_from(f"""
def rewritten(f):
    exec(compile({BRANCHING!r}, __file__, "exec"), globals(), made := {{}})
    return made["f"]

@rewritten
def f(x):
    return x
""")
    with pytest.raises(AdjointError, match="not that of any text"):
        grad(program.f)(3.0)


EDITED = """
import pickle
import numpy as np

def f(x):
    # a comment
    if x > 5:
        return pickle.dumps(
            x)
    return sum(np.sin(x) * k for k in range(3))

class Model:
    def f(self, x):
        return (lambda y: y * x)(x) if x else x
"""


def test_a_function_that_is_reloaded_from_its_unparsed_tree(module_from):
    """As IPython's `%autoreload` does it."""
    program = module_from(
        "import numpy as np, pickle\nf = lambda x: x\nclass Model:\n    f = lambda self, x: x"
    )
    assert grad(program.f)(0.0) == 1
    Path(program.__file__).write_text(EDITED)
    *_, function, cls = ast.parse(EDITED).body
    method, made = textwrap.indent(ast.unparse(cls.body[0]), "    "), {}
    for text in (ast.unparse(function), f"class Reloaded:\n{method}"):
        exec(compile(text, program.__file__, "exec"), vars(program), made)
    program.f.__code__, program.Model.f.__code__ = made["f"].__code__, made["Reloaded"].f.__code__
    assert (grad(program.f)(0.0), grad(program.Model().f)(2.0)) == (3, 4)
    with pytest.raises(AdjointError, match="line 8, in f"):
        grad(program.f)(6.0)


def test_typechecked(module_from, analyses):
    pytest.importorskip("typeguard")
    program = module_from("""
        from typeguard import typechecked

        @typechecked
        class Model:
            @staticmethod
            def power(x: float, n: int) -> float:
                return x**n if n else 1.0

        @typechecked
        def f(x: float) -> float:
            total: float = sum(Model.power(x, n) for n in range(3))
            return total
    """)
    assert grad(program.f)(2.0) == 5


STASH = []


def checked(*body):
    """A decorator whose wrapper has a branch and no source, as a type checker's does."""

    def decorate(f):
        lines = ["def wrapper(x, *, _f=f):", "if not isinstance(x, np.ndarray): raise TypeError('x')", *body]
        scope = {"f": f, "np": np, "STASH": STASH}
        exec("\n    ".join(lines), scope)
        return functools.wraps(f)(scope["wrapper"])

    return decorate


def weighted_cubes(x):
    return np.sum(x**3 * STASH[-1])


def test_a_wrapper_with_no_source_that_passes_its_arguments_on():
    STASH[:] = [2.0]
    gradient = grad(checked("STASH.insert(0, float(len(x)))", "return _f(x)")(weighted_cubes))
    assert gradient(np.array([1.0, 2.0])).tolist() == [6, 24] and len(STASH) == 2
    assert jvp(gradient, (np.ones(1),), (np.ones(1),))[1] == 12
    with pytest.raises(TypeError, match="x"):
        gradient(1.0)


@pytest.mark.parametrize(
    "body",
    [
        "return f(2 * x)",
        "return 2 * f(x)",
        "x *= 2; return f(x)",
        "STASH.append(2 * x); return f(x)",
        "return 0",
    ],
)
def test_what_a_wrapper_with_no_source_computes_is_refused(body):
    STASH[:] = [2.0]
    f = checked(body)(weighted_cubes)
    for derivative in (grad(f), lambda x: jvp(f, (x,), (np.ones(2),))):
        with pytest.raises(AdjointError, match="source cannot be found"):
            derivative(np.ones(2))
