"""The acceptance programs: against finite differences, with their values, effects and gradients' forms."""

import os

import pytest
import run

FOLDERS = sorted(path.name for path in run.HERE.iterdir() if path.is_dir() and path.name[0] != "_")
CASES = list(run.collect([str(run.HERE / folder) for folder in FOLDERS]))


def cases(mode, folders=FOLDERS, every=1):
    """`every` thins out the slow ones, unless ADJOINT_ALL_TESTS is set."""
    chosen = [entry for entry in CASES if run.applies(entry[1], mode) and entry[2].parent.name in folders]
    chosen = chosen[:: 1 if os.environ.get("ADJOINT_ALL_TESTS") else every]
    return pytest.mark.parametrize(
        ("case", "file"), [pytest.param(*entry[1:], id=entry[0]) for entry in chosen]
    )


def check(case, file, mode, backend="numpy"):
    verdict, why = run.judge(case, file, mode, backend)
    assert verdict == "passed", why


@cases("reverse")
def test_reverse(case, file, analyses):
    check(case, file, "reverse")


@cases("forward", every=2)
def test_forward(case, file):
    check(case, file, "forward")


@cases("second", every=2)
def test_second(case, file):
    check(case, file, "second")


@cases("reverse", ["programs", "reported"], every=3)
def test_numba(case, file):
    check(case, file, "reverse", "numba")
