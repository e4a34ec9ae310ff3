"""Writes the code that is generated for every corpus program and benchmark, one file for each and each mode.

python tests/corpus/record.py before      and, after a change that should leave the code as it is,
python tests/corpus/record.py after && diff -r before after
"""

import argparse
import contextlib
import io
import linecache
import re
import sys
import warnings
from pathlib import Path

import run

import adjoint

sys.path.insert(0, str(run.HERE.parents[1] / "benchmarks"))
import held_out  # noqa: E402


def programs():
    for name, case, _ in run.collect([str(path) for path in sorted(run.HERE.glob("[!_]*/"))]):
        yield name, case.f, case.argnums, lambda case=case: run.fresh(case), case.kwargs
    for workload in held_out.WORKLOADS:
        yield f"benchmark.{workload.name}", workload.f, workload.argnums, lambda w=workload: w.args(0.2), {}


def called(f, argnums, args, kwargs):
    """It is run, because the general route compiles each callee only when it reaches it."""
    adjoint.value_and_grad(f, argnums)(*args, **kwargs)


def native(f, argnums, args, kwargs):
    adjoint.source(adjoint.value_and_grad(f, argnums, backend="numba"), *args, **kwargs)


def second(f, argnums, args, kwargs):
    adjoint.source(adjoint.hessian(f, argnums[0]), *args, **kwargs)


MODES = {"numpy": called, "numba": native, "second": second}


def modules_made_by(mode, *call):
    """A callee that several programs share is written with the first that reaches it."""
    known, texts = set(linecache.cache), []
    try:
        with contextlib.redirect_stdout(io.StringIO()):
            mode(*call)
    except Exception as error:
        texts.append(f"# {type(error).__name__}\n")
    made = [name for name in linecache.cache if name not in known and name.startswith("<adjoint ")]
    text = "\n".join([*texts, *("".join(linecache.cache[name][2]) for name in made)])
    return re.sub(r"0x[0-9a-f]{8,}", "0x", text)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--mode", choices=MODES, action="append", help="all of them, unless it is given")
    parser.add_argument("-k", default="", metavar="PATTERN", help="only the programs whose names match")
    options = parser.parse_args()
    options.folder.mkdir(parents=True, exist_ok=True)
    warnings.simplefilter("ignore")
    for mode in options.mode or MODES:
        for name, f, argnums, make, kwargs in programs():
            if re.search(options.k, name):
                text = modules_made_by(MODES[mode], f, argnums, make(), kwargs)
                (options.folder / f"{name}.{mode}.txt").write_text(text)


if __name__ == "__main__":
    main()
