import os
import pydoc
import re
import shlex
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from heat import heat

from adjoint import grad
from adjoint.cli import parser

ROOT = Path(__file__).parents[2]
HEAT, EXAMPLE = "examples/heat.py:heat", "0.1, np.ones(9), 10"
NEWER_THAN_2_0 = ["matvec", "vecmat", "cumulative_sum", "cumulative_prod", "unstack"]


def run(*args, cwd=ROOT):
    return subprocess.run([sys.executable, *map(str, args)], capture_output=True, text=True, cwd=cwd)


@pytest.fixture
def adjoint(command, monkeypatch):
    monkeypatch.chdir(ROOT)
    return lambda *args: subprocess.CompletedProcess(args, *command(*args))


def test_dump_with_an_example():
    done = run("-m", "adjoint", "dump", HEAT, "--wrt", "kappa", "--example", EXAMPLE)
    assert (done.returncode, done.stdout) == (0, (ROOT / "tests/backends/golden/heat.py").read_text())


@pytest.mark.parametrize("shape", [(6,), (6, 2)])
def test_dump_without_an_example_holds_for_any_rank(adjoint, shape):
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
        (["--backend", "numba", "--example", EXAMPLE], "= Kernel("),
    ],
)
def test_dump_modes(adjoint, options, expected):
    done = adjoint("dump", HEAT, *options)
    assert expected in done.stdout
    compile(done.stdout, "dump", "exec")


def test_what_the_target_prints_stays_out_of_the_dump(adjoint, tmp_path):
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
        (["dump", "zlib:crc32"], 1, "not written in Python"),
        (["dump", "examples/haet.py:heat"], 2, "did you mean 'examples/heat.py'"),
        (["dump", "examples/heat.py:np"], 2, "not a function"),
        (["dump", "pathlib:Path"], 2, "is a class"),
        (["export", HEAT], 2, "required: -o"),
        (["export", "zlib:crc32", "-o", "-"], 1, "source cannot be found"),
        (["check", HEAT], 2, "required: --example"),
        (["check", HEAT, "--example", "0.1, np.ones(3), 1.5"], 1, "raised TypeError"),
        (["check", HEAT, "--example", EXAMPLE, "--order", "0"], 2, "order"),
        ([], 2, "usage:"),
    ],
)
def test_errors_are_short(adjoint, args, status, message):
    done = adjoint(*args)
    assert (done.returncode, done.stdout) == (status, "")
    assert message in done.stderr and "Traceback" not in done.stderr


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("def f(x:\n    pass\n", r"SyntaxError: .*\n.*line 1"),
        ("x = 1\nimport no_such_module\n", r"No module named 'no_such_module'\n.*line 2\n +import no_such"),
        ("raise SystemExit(0)\n", "SystemExit"),
    ],
)
def test_a_failing_import_names_its_line(command, text, message):
    Path("broken.py").write_text(text)
    status, output, complaint = command("dump", "broken.py:f")
    assert (status, output) == (2, "") and re.search(message, complaint) and complaint.count("\n") <= 3


def test_a_method_in_a_package_that_parses_its_arguments(command):
    Path("pkg").mkdir()
    Path("pkg/__init__.py").write_text("")
    Path("pkg/maths.py").write_text("def square(x):\n    return x * x\n")
    Path("pkg/model.py").write_text(
        "import argparse\nfrom .maths import square\nargparse.ArgumentParser().parse_args()\n"
        "class Model:\n    k = 2.0\n    def loss(self, x):\n        return self.k * square(x)\n"
    )
    assert "d_x" in command("dump", "pkg/model.py:Model.loss", "--wrt", "x", "--example", "Model(), 1.0")[1]
    assert "starts with an instance" in command("dump", "pkg/model.py:Model.loss", "--example", "1.0")[2]
    assert "did you mean 'Model.loss'" in command("dump", "pkg.model:Model.los")[2]


def test_check(command):
    Path("model.py").write_text(
        "import adjoint\ndef f(x, y=2.0, *, z):\n    return x * y * z * z\n"
        "def wrong(x):\n    return x * round(x, 9)\n"
    )
    status, output, _ = command(
        "check", "model.py:f", "--example", "1.5, z=3.0", "--wrt=z", "--wrt=y", "--order=2"
    )
    assert status == 0 and "agree with finite differences (2 entries, order 2" in output
    status, output, complaint = command("check", "model.py:wrong", "--example", "1.5")
    assert (status, output) == (1, "") and "at x = 1.5" in complaint


def test_explain(adjoint):
    done = adjoint("explain", HEAT, "--example", EXAMPLE)
    assert re.search(r"u\[1:-1\] \+= kappa \* lap +yes +.*lap", done.stdout) and "bytes" in done.stdout
    assert "No example was given" in adjoint("explain", HEAT).stdout


@pytest.mark.parametrize("name", ["", "dump", "export", "check", "explain", "rules"])
def test_the_examples_in_the_help_are_valid(adjoint, name):
    examples = re.findall(r"^  adjoint (.*)", adjoint(*name.split(), "--help").stdout, re.MULTILINE)
    assert examples and all(parser._parser().parse_args(shlex.split(line)).run for line in examples)


def test_version(adjoint):
    assert re.fullmatch(r"adjoint \d+\.\d+\S*\n", adjoint("--version").stdout)


def test_colour_only_on_a_terminal(adjoint, monkeypatch):
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.delenv("NO_COLOR", raising=False)
    plain = adjoint("dump", HEAT).stdout
    monkeypatch.setattr(type(sys.stdout), "isatty", lambda self: True)
    coloured = adjoint("dump", HEAT).stdout
    assert coloured != plain == re.sub(r"\x1b\[[\d;]*m", "", coloured)
    monkeypatch.setenv("NO_COLOR", "1")
    assert adjoint("dump", HEAT).stdout == plain


def test_a_closed_pipe_and_a_noisy_import_are_harmless(tmp_path):
    (tmp_path / "noisy.py").write_text("import os\nos.write(1, b'hello')\ndef f(x):\n    return x * x\n")
    reader, writer = os.pipe()
    os.close(reader)
    arguments = [sys.executable, "-m", "adjoint", "dump", f"{tmp_path / 'noisy.py'}:f"]
    done = subprocess.run(arguments, stdout=writer, stderr=subprocess.PIPE, cwd=ROOT)
    os.close(writer)
    assert (done.returncode, done.stderr) == (0, b"hello")


def test_rules_lists_every_promised_name(adjoint):
    listed = {line.split()[0] for line in adjoint("rules").stdout.splitlines()}
    promised = set(re.findall(r"^\w\S+", (ROOT / "tests/ops/coverage.txt").read_text(), re.MULTILINE))
    not_in_this_numpy = {f"numpy.{name}" for name in NEWER_THAN_2_0 if not hasattr(np, name)}
    assert len(promised) == 381 and promised - listed == set(not_in_this_numpy)
    assert all("solve" in line for line in adjoint("rules", "solve").stdout.splitlines())


def test_rules_lists_nothing_that_cannot_be_used(adjoint):
    listed = adjoint("rules").stdout
    assert "scipy.stats.norm.logpdf" in listed and "freeze" not in listed
    assert "scipy.spatial.distance.cdist" in listed and "scipy.spatial.distance.norm" not in listed


def test_the_docs_list_the_rules_that_there_are(adjoint):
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
