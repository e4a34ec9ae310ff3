import pydoc
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from heat import heat

from adjoint import grad

ROOT = Path(__file__).parent.parent
HEAT, EXAMPLE = "examples/heat.py:heat", "0.1, np.ones(9), 10"
NEWER_THAN_2_0 = ["matvec", "vecmat", "cumulative_sum", "cumulative_prod", "unstack"]


def run(*args, cwd=ROOT):
    return subprocess.run([sys.executable, *map(str, args)], capture_output=True, text=True, cwd=cwd)


def adjoint(*args, cwd=ROOT):
    return run("-m", "adjoint", *args, cwd=cwd)


def test_dump_with_an_example():
    done = adjoint("dump", HEAT, "--wrt", "kappa", "--example", EXAMPLE)
    assert (done.returncode, done.stdout) == (0, (ROOT / "tests/golden/heat.py").read_text())


@pytest.mark.parametrize("shape", [(6,), (6, 2)])
def test_dump_without_an_example_holds_for_any_rank(shape):
    exec(adjoint("dump", "examples.heat:heat", "--wrt", "kappa", "--wrt", "u0").stdout, scope := {})
    u0 = np.random.default_rng(0).random(shape)
    got = scope["heat_pullback"](scope["heat_primal"](0.1, u0, 3)[1], 1.0)
    for part, want in zip(got, grad(heat, (0, 1))(0.1, u0, 3)):
        np.testing.assert_allclose(part, want)


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        (["--mode", "vjp"], "def heat_pullback("),
        (["--mode", "jvp"], "def heat_jvp("),
        (["--mode", "hessian", "--example", EXAMPLE], "def heat_grad_jvp("),
        (["--backend", "numba", "--example", EXAMPLE], "@kernel"),
    ],
)
def test_dump_modes(options, expected):
    done = adjoint("dump", HEAT, *options)
    assert expected in done.stdout
    compile(done.stdout, "dump", "exec")


def test_what_the_target_prints_stays_out_of_the_dump(tmp_path):
    (tmp_path / "neighbour.py").write_text("def square(x):\n    return x * x\n")
    (tmp_path / "noisy.py").write_text(
        "from neighbour import square\nprint('hello')\ndef f(x):\n    return square(x)\n"
    )
    done = adjoint("dump", f"{tmp_path / 'noisy.py'}:f")
    assert "def f_pullback" in done.stdout and "hello" not in done.stdout


@pytest.mark.parametrize(
    ("args", "status", "message"),
    [
        (["dump", "missing.py:f"], 2, "there is no file missing.py"),
        (["dump", "examples/heat.py"], 2, "TARGET must be"),
        (["dump", "examples/heat.py:haet"], 2, "did you mean 'heat'"),
        (["dump", "no_such_module:f"], 2, "cannot import no_such_module"),
        (["dump", HEAT, "--wrt", "rho"], 2, "is not a parameter of heat"),
        (["dump", HEAT, "--example", "1 +"], 2, "cannot evaluate --example"),
        (["dump", HEAT, "--example", "1.0"], 2, "missing a required argument"),
        (["dump", "zlib:crc32"], 1, "source cannot be found"),
        ([], 2, "usage:"),
    ],
)
def test_errors_are_short(args, status, message):
    done = adjoint(*args)
    assert (done.returncode, done.stdout) == (status, "")
    assert message in done.stderr and "Traceback" not in done.stderr


def test_rules_lists_every_promised_name():
    listed = {line.split()[0] for line in adjoint("rules").stdout.splitlines()}
    promised = set(re.findall(r"^\w\S+", (ROOT / "tests/rules/coverage.txt").read_text(), re.MULTILINE))
    not_in_this_numpy = {f"numpy.{name}" for name in NEWER_THAN_2_0 if not hasattr(np, name)}
    assert len(promised) == 381 and promised - listed == {"scipy.integrate.odeint", *not_in_this_numpy}
    assert all("solve" in line for line in adjoint("rules", "solve").stdout.splitlines())


def test_the_docs_list_the_rules_that_there_are():
    """`make docs` rewrites the page. Which spellings of a rule exist depends on NumPy's and SciPy's versions."""
    page = (ROOT / "docs/functions.md").read_text()
    rows = re.findall(r"^\| `([\w.]+)` \| (.*) \|$", page, re.MULTILINE)
    listed = {f"{owner}.{name.strip('*')}" for owner, names in rows for name in names.split(", ")}
    present = {line.split()[0] for line in adjoint("rules").stdout.splitlines()}
    assert not [name for name in listed - present if callable(pydoc.locate(name))]
    if sys.version_info[:2] == (3, 11) and np.__version__.startswith("2.4."):  # what the page is written with
        assert listed == present


def test_the_examples_run():
    assert run("examples/heat.py").stdout == "kappa = 0.230000\n"
    fitted = run("examples/epidemic.py").stdout
    assert "beta = 1.72" in fitted and "def misfit_pullback" in fitted


def test_the_readme_example_runs(tmp_path):
    code = re.search(r"```python\n(.*?)```", (ROOT / "README.md").read_text(), re.DOTALL)[1]
    (tmp_path / "example.py").write_text(code)
    done = run(tmp_path / "example.py")
    assert done.returncode == 0 and "def heat_pullback" in done.stdout
