"""The route that each program's gradient takes, so that a silent fall to slower code fails a test.

python tests/corpus/routes.py [PATTERN]     rewrites routes.txt, or only the rows whose names match
"""

import contextlib
import os
import re
import sys
from unittest import mock

import run

import adjoint
from adjoint.driver.versions import Versions
from adjoint.frontend.outlined_loops import OutlinedLoop

TABLE = run.HERE / "routes.txt"
HEADER = """\
# Written by `python tests/corpus/routes.py [PATTERN]`. The columns: a program, its route on NumPy, and on Numba.
#   specialised, vectorised   compiled as a whole; the second has a loop that may run as array operations
#   speculative, dynamic      with branches or handlers left out; the second with calls that are resolved at run time
#   general                   the general translation; +loops or +some-loops says how many are specialised
#   kernels                   with +python, a loop stays in Python
#   refused
"""
NUMBA_FOLDERS = ["programs", "reported"]


def read_table():
    rows = (line.split() for line in TABLE.read_text().splitlines() if not line.startswith("#"))
    return {name: dict(zip(["numpy", "numba"], routes)) for name, *routes in rows}


@contextlib.contextmanager
def versions_found():
    """Lists the searches of the version cache, with what each found. The first is for the function itself."""
    found, find = [], Versions.find

    def spy(versions, f, *args):
        version, leaves = find(versions, f, *args)
        if not versions.settings.is_probe:
            found.append((versions, f, version))
        return version, leaves

    with mock.patch.object(Versions, "find", spy):
        yield found


def judge_until_settled(case, file, mode, backend):
    """A call that has filled in a profile is followed by other code, so that is judged too."""
    while True:
        with versions_found() as found:
            verdict, why = run.judge(case, file, mode, backend)
        if verdict != "passed" or not found or own_version(found).former_guard is None:
            return verdict, why, found


def own_version(found):
    return [version for versions, _, version in found if versions is found[0][0]][-1]


def numpy_route(found, refusal):
    if refusal:
        return "refused"
    if (version := own_version(found)).reason is None:
        if version.dynamic or version.exits or version.exits_on_error:
            return "dynamic" if version.dynamic else "speculative"
        is_vectorised = any("array operations" in remark.text for remark in version.remarks)
        return "vectorised" if is_vectorised else "specialised"
    loops = [version.reason is None for _, f, version in found if isinstance(f, OutlinedLoop)]
    return "general" if not any(loops) else "general+loops" if all(loops) else "general+some-loops"


def numba_route(case):
    """Of the function's first call only, which can be told without compiling its kernels."""
    with versions_found() as found, contextlib.suppress(adjoint.AdjointError):
        derivative = adjoint.value_and_grad(case.f, case.argnums, backend="numba")
        adjoint.source(derivative, *run.fresh(case), **case.kwargs)
    if not found or (version := own_version(found)).reason is not None:
        return "general"
    topics = {remark.topic for remark in version.remarks}
    return ("kernels" if "native" in topics else "specialised") + "+python" * ("python" in topics)


def routes_of(name, case, file):
    verdict, why, found = judge_until_settled(case, file, "reverse", "numpy")
    if verdict != "passed":
        print(f"{verdict}: {name}: {why}")
    routes = {"numpy": numpy_route(found, why)}
    if file.parent.name in NUMBA_FOLDERS:
        routes["numba"] = numba_route(case)
    return routes


def main(pattern=""):
    os.environ["ADJOINT_STRICT"] = "1"  # as in the tests
    known, lines = read_table(), []
    for name, case, file in run.collect([str(path) for path in sorted(run.HERE.glob("[!_]*/"))]):
        routes = (
            known[name] if name in known and not re.search(pattern, name) else routes_of(name, case, file)
        )
        lines.append(f"{name} {' '.join(routes.values())}\n")
    TABLE.write_text(HEADER + "".join(sorted(lines)))


if __name__ == "__main__":
    main(*sys.argv[1:])
