import os
from pathlib import Path

import pytest

from adjoint.driver.passes import GENERAL, SPECIALISED

PROGRAM = """
import numpy as np
from adjoint import grad

def f(x):
    return np.sum(np.sin(x) * np.sin(x))

def recursive(x, seen=[]):
    print(end="")  # after which no arm can be left out
    return x if x > 1 else recursive(2 * x, seen.append(len(seen)) or seen)

grad(f)(np.ones(2)), grad(recursive)(0.75)  # so that both are cached
"""
F = "dump", "model.py:f", "--example", "np.ones(2)"


@pytest.fixture(autouse=True)
def program(command):
    Path("model.py").write_text(PROGRAM)


def passes_in(text):
    return [line.removeprefix("# after ") for line in text.splitlines() if line.startswith("# after ")]


def test_the_list_has_every_pass_in_order(command):
    rows = [line.split(None, 3) for line in command("passes")[1].splitlines() if line.startswith(" ")]
    assert [row[0] for row in rows] == [step.name for step in (*SPECIALISED, *GENERAL)]
    assert ["split", "required", "driver/steps.py", "in reverse mode"] in rows
    assert ["cse", "optional", "optimize/cse.py"] in rows


def test_dump_after_some_passes(command):
    status, text, _ = command(*F, "--after", "cse,licm", "--after", "split")
    assert (status, passes_in(text)) == (0, ["licm", "cse", "split"])
    assert [part.count("numpy.sin(") for part in text.split("# after ")[1:3]] == [2, 1]
    assert "def f_pullback(" in text


def test_dump_after_all_passes(command):
    ran = passes_in(command(*F, "--after", "all", "--mode", "jvp", "--skip", "cse")[1])
    assert ran[0] == "specialise" and ran[-1] == "plan-releases" and not {"split", "cse"} & set(ran)


def test_dump_of_the_general_translation(command):
    text = command("dump", "model.py:recursive", "--example", "0.75", "--after", "all")[1]
    assert passes_in(text) == [step.name for step in GENERAL] and "ir.load($x)" in text


def test_skip_lasts_for_one_command(command):
    assert command(*F, "--skip", "all")[1].count("np.sin(") > command(*F)[1].count("np.sin(")
    assert "ADJOINT_SKIP_PASSES" not in os.environ
    assert command("check", *F[1:], "--skip", "all")[0] == 0


@pytest.mark.parametrize(
    ("options", "status", "message"),
    [
        (["--after", "lcim"], 2, "--after: there is no pass 'lcim' (did you mean 'licm'?)"),
        (["--skip", "nothing"], 2, "--skip: there is no pass 'nothing'"),
        (["--skip", "split"], 2, "--skip: the pass 'split' is required"),
        (["--after", "outline-kernels"], 1, "no such pass ran"),
    ],
)
def test_a_wrong_name(command, options, status, message):
    got, text, complaint = command(*F, *options)
    assert (got, text) == (status, "") and message in complaint
