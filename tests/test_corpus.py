"""The acceptance programs: against finite differences, with their values, effects and gradients' forms."""

import pytest
import run

FOLDERS = sorted(path.name for path in run.HERE.iterdir() if path.is_dir() and path.name[0] != "_")
CASES = list(run.collect([str(run.HERE / folder) for folder in FOLDERS]))


def cases(mode, folders=FOLDERS):
    chosen = [entry for entry in CASES if run.applies(entry[1], mode) and entry[2].parent.name in folders]
    return pytest.mark.parametrize(
        ("case", "file"), [pytest.param(*entry[1:], id=entry[0]) for entry in chosen]
    )


def check(case, file, mode, backend="numpy"):
    verdict, why = run.judge(case, file, mode, backend)
    assert verdict == "passed", why


@cases("reverse")
def test_reverse(case, file, analyses):
    check(case, file, "reverse")


@cases("forward")
def test_forward(case, file):
    check(case, file, "forward")


@cases("second")
def test_second(case, file):
    check(case, file, "second")


@cases("reverse", ["programs", "reported"])
def test_numba(case, file):
    check(case, file, "reverse", "numba")
