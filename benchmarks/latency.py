"""Times the import, each workload's first call in a new process, and what a later call adds to its generated code.

NumPy and Numba are imported before the clock starts. Loading adjoint's compiler is part of the first call.
"""

import os
import subprocess
import sys
import tempfile
import timeit
from pathlib import Path

import numpy as np
from held_out import WORKLOADS
from measuring import table

import adjoint

FIRST_CALL = """
import held_out, {backend}, adjoint
workload = held_out.WORKLOADS[{k}]
args = workload.args(1.0)
start = time.perf_counter()
adjoint.value_and_grad(workload.f, workload.argnums, backend="{backend}")(*args)
"""
IMPORT = "import numpy\nstart = time.perf_counter()\nimport adjoint"


def in_new_process(code, **environment):
    script = f"import time\n{code}\nprint(time.perf_counter() - start)"
    command, folder = [sys.executable, "-c", script], Path(__file__).parent
    return float(subprocess.check_output(command, cwd=folder, env=os.environ | environment))


def square(x):
    return x * x


def norm(x):
    return x @ x


def overhead(f, x):
    """In microseconds, beside the generated primal and pullback."""
    df = adjoint.grad(f)
    df(x)
    primal, pullback, seed = df.latest.primal, df.latest.pullback, np.float64(1)
    calls = lambda: df(x), lambda: pullback(primal(x)[1], seed)
    whole, generated = (min(timeit.repeat(call, number=10_000, repeat=15)) * 100 for call in calls)
    return whole - generated


def main():
    row = table("Workload", "NumPy", "Numba", "Numba, from the disk cache")
    for k, workload in enumerate(WORKLOADS):
        with tempfile.TemporaryDirectory() as cache:
            codes = [FIRST_CALL.format(k=k, backend=backend) for backend in ("numpy", "numba", "numba")]
            row(f"`{workload.name}`", *(in_new_process(code, ADJOINT_CACHE_DIR=cache) for code in codes))
    row = table("`import adjoint`, ms", "Overhead for a float, µs", "For an array, µs")
    row(1e3 * in_new_process(IMPORT), overhead(square, 2.0), overhead(norm, np.ones(3)))


if __name__ == "__main__":
    main()
