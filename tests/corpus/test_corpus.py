"""The acceptance programs: against finite differences, with their values, effects and gradients' forms."""

import os

import pytest
import routes
import run

FOLDERS = sorted(path.name for path in run.HERE.iterdir() if path.is_dir() and path.name[0] != "_")
CASES = list(run.collect([str(run.HERE / folder) for folder in FOLDERS]))
ROUTES = routes.read_table()


def cases(mode, folders=FOLDERS, every=1):
    """`every` thins out the slow ones, unless ADJOINT_ALL_TESTS is set."""
    chosen = [entry for entry in CASES if run.applies(entry[1], mode) and entry[2].parent.name in folders]
    chosen = chosen[:: 1 if os.environ.get("ADJOINT_ALL_TESTS") else every]
    return pytest.mark.parametrize(("name", "case", "file"), chosen, ids=[entry[0] for entry in chosen])


def check(case, file, mode, backend="numpy"):
    """Returns the versions found, and the refusal, if the case allows one and it came."""
    verdict, why, found = routes.judge_until_settled(case, file, mode, backend)
    assert verdict == "passed", why
    return found, why


def check_route(name, backend, route):
    expected = ROUTES.get(name, {}).get(backend)
    assert route == expected, f"if that change of route is meant, run `python tests/corpus/routes.py {name}`"


@cases("reverse")
def test_reverse(name, case, file, analyses):
    found, refusal = check(case, file, "reverse")
    if analyses:
        check_route(name, "numpy", routes.numpy_route(found, refusal))


@cases("forward", every=3)
def test_forward(name, case, file):
    check(case, file, "forward")


@cases("second", every=5)
def test_second(name, case, file):
    check(case, file, "second")


@cases("reverse", routes.NUMBA_FOLDERS, every=3)
def test_numba(name, case, file):
    check_route(name, "numba", routes.numba_route(case))
    check(case, file, "reverse", "numba")


@cases("reverse", every=47)
def test_across_the_switch_of_back_end(name, case, file):
    verdict, why = run.judge(case, file, "reverse", "switching")
    assert verdict == "passed", why


def test_the_table_of_routes_has_each_program_once():
    assert sorted(ROUTES) == sorted(name for name, _, _ in CASES)
