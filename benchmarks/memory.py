"""Peak memory of gradients, and how it and their time grow with the problem."""

import argparse
import gc
import multiprocessing
import time
import tracemalloc
from concurrent.futures import ProcessPoolExecutor
from functools import partial

import numpy as np
import rivals
from measuring import best_time, peak_bytes, table
from workloads import WORKLOADS

import adjoint
from adjoint import checkpointed

BY_NAME = {workload.name: workload for workload in WORKLOADS}
WORK = {
    "encoder": lambda n: n**2,
    "wave": lambda n: (n - 2) ** 2,
    "gauss_seidel": lambda n: (n - 2) ** 2,
    "cholesky": lambda n: n**3,
    "lennard_jones": lambda n: n * (n - 1),
}
"""The leading term of a workload's work, where that is not in proportion to its size."""


def burgers(viscosity, u0, steps, snapshots):
    u = u0.copy()
    for _ in checkpointed(range(steps), snapshots=snapshots):
        u[1:-1] += viscosity * (u[2:] - 2 * u[1:-1] + u[:-2]) - 0.05 * u[1:-1] * (u[2:] - u[:-2])
    return np.sum(u**2)


def plain_burgers(viscosity, u0, steps):
    u = u0.copy()
    for _ in range(steps):
        u[1:-1] += viscosity * (u[2:] - 2 * u[1:-1] + u[:-2]) - 0.05 * u[1:-1] * (u[2:] - u[:-2])
    return np.sum(u**2)


def burgers_until(viscosity, u0, steps):
    u, t = u0.copy(), 0.0
    while t < 0.1 * steps - 0.05:
        u[1:-1] += viscosity * (u[2:] - 2 * u[1:-1] + u[:-2]) - 0.05 * u[1:-1] * (u[2:] - u[:-2])
        t += 0.1
    return np.sum(u**2)


def diffusion(u0, steps):
    u = u0.copy()
    for _ in range(steps):
        u[1:-1] += 0.2 * (u[2:] - 2 * u[1:-1] + u[:-2])
    return np.sum(u**2)


def gradient_of(workload, scale=1.0):
    call = partial(adjoint.value_and_grad(workload.f, workload.argnums), *workload.args(scale))
    call()
    return call


def seconds_of(call):
    start = time.perf_counter()
    call()
    return time.perf_counter() - start


def checkpointing():
    u0, gradient = np.sin(np.linspace(0, 20, 100_000)), adjoint.grad(burgers, (0, 1))
    gradient(0.2, u0, 3, 30)
    row = table("Checkpointed simulation", "Peak, in states", "Time, in runs of f")
    f, call = (partial(function, 0.2, u0, 10_000, 30) for function in (burgers, gradient))
    before, seconds, after = seconds_of(f), seconds_of(call), seconds_of(f)
    row(
        "10,000 steps, 100,000 elements, 30 snapshots",
        peak_bytes(call) / u0.nbytes,
        2 * seconds / (before + after),
    )


def within_a_limit(f, backend):
    """For a process of its own. The error is that of a slope along the gradient, against forward mode."""
    import resource  # Windows has none

    resource.setrlimit(resource.RLIMIT_AS, (3 * 10**9, 3 * 10**9))
    args = 0.2, np.sin(np.linspace(0, 2000, 200_000)), 5000
    gradient, found = adjoint.grad(f, (0, 1), backend=backend), []
    plain = seconds_of(partial(f, *args))
    times = [seconds_of(lambda: found.append(gradient(*args))) / plain for _ in range(2)]
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e3
    direction = 1.0, np.cos(np.arange(200_000.0)) + args[1]
    slope = adjoint.jvp(f, args, (*direction, None))[1]
    return plain, *times, peak, f"{abs((found[0][0] + found[0][1] @ direction[1]) / slope - 1):.0e}"


def bounded(cases=((plain_burgers, None), (burgers_until, None), (plain_burgers, "numpy"))):
    """The tapes would take 24 GB. It needs Linux, for the limit."""
    row = table(
        "5,000 steps, 200,000 cells, 3 GB of address space",
        "f, s",
        "First call, in runs of f",
        "Second call",
        "Peak resident, MB",
        "Relative error",
    )
    for f, backend in cases:
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
            figures = process.submit(within_a_limit, f, backend).result()
        loop = "`for`" if f is plain_burgers else "`while`"
        row(f'{loop}, `backend="{backend}"`' if backend else f"{loop}, no options", *figures)


def saving():
    row = table("Gradient", "Peak, kB", "Against", "Peak, kB", "Ratio")

    def compare(name, call, other_name, other):
        ours, theirs = peak_bytes(call), peak_bytes(other)
        row(name, ours / 1e3, other_name, theirs / 1e3, ours / theirs)

    u0, gradient = np.sin(np.arange(1000.0)), adjoint.grad(diffusion)
    gradient(u0, 1)
    compare(
        "linear stencil, 10,000 steps", lambda: gradient(u0, 10_000), "10 steps", lambda: gradient(u0, 10)
    )
    cholesky = BY_NAME["cholesky"]
    compare("`cholesky`, n = 128", gradient_of(cholesky, 2), "n = 64", gradient_of(cholesky))
    for workload in (BY_NAME["mlp"], BY_NAME["encoder"]):
        theirs = rivals.with_autograd(workload, workload.args())
        theirs()
        compare(f"`{workload.name}`", gradient_of(workload), "autograd", theirs)


def many_calls():
    def general(x):
        try:
            return np.sum(np.sin(eval("1.5", {}) * x))
        finally:
            pass

    row, rosenbrock, x = (
        table("10,000 calls", "Growth, bytes"),
        BY_NAME["rosenbrock"].f,
        np.linspace(0, 1, 10),
    )
    calls = {
        "`grad`": partial(adjoint.grad(rosenbrock), x),
        "`grad`, made anew for each call": lambda: adjoint.grad(lambda y: rosenbrock(y) * x[1])(x),
        "`grad`, general translation": partial(adjoint.grad(general), x),
        "`vjp` and its pullback": lambda: adjoint.vjp(rosenbrock, x)[1](1.0),
        "`hessian`": partial(adjoint.hessian(rosenbrock), x),
    }
    for name, call in calls.items():
        call()
        gc.collect()
        gc.disable()
        tracemalloc.start()
        for count in range(12_000):
            call()
            if count == 1_999:  # Python's and NumPy's free lists have filled
                start = tracemalloc.get_traced_memory()[0]
        row(name, tracemalloc.get_traced_memory()[0] - start)
        tracemalloc.stop()
        gc.enable()


def growth():
    """Where the work grows as a power of the size, the smaller run is a fraction of the usual one."""
    row = table("At ten times the size", "Work", "f's time", "Gradient's time", "Gradient's peak")
    for workload in WORKLOADS[:12]:
        scales = (0.25, 2.5) if workload.name in WORK else (1.0, 10.0)
        less, more = (WORK.get(workload.name, float)(round(workload.size * scale)) for scale in scales)
        found = []
        for scale in scales:
            call = gradient_of(workload, scale)
            found.append(
                [
                    best_time(partial(workload.f, *workload.args(scale)), 0.2),
                    best_time(call, 0.2),
                    peak_bytes(call),
                ]
            )
        row(f"`{workload.name}`", more / less, *(large / small for small, large in zip(*found)))


if __name__ == "__main__":
    parts = {part.__name__: part for part in (bounded, checkpointing, saving, many_calls, growth)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "parts", nargs="*", metavar="PART", help=f"any of {', '.join(parts)}; by default, all"
    )
    for name in parser.parse_args().parts or parts:
        parts[name]()
