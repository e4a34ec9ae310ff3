"""Each way of getting a derivative must agree with the others, and with plain Python.

A check takes a case, and returns the number of points at which it was made.
"""

import contextlib
import itertools
import re
from unittest import mock

import numpy as np
from call_generator import CallWriter
from generator import ShortWriter, Writer
from loop_generator import LoopWriter
from speculative_generator import SpeculativeWriter
from trial import load, trials

from adjoint import checkpoint, grad, hessian, hvp, jacfwd, jacrev, vmap
from adjoint.runtime import budgets
from adjoint.transforms.autodiff.reverse import bounding


def vectorising_short_loops():
    return mock.patch("adjoint.transforms.vectorise.loops.pays", lambda *sizes: True)


def first_order(case):
    """Values and effects against f; optimised against general; reverse against forward and differences."""
    points = list(trials(case))
    with vectorising_short_loops() if case.seed % 9 < 3 else contextlib.nullcontext():
        for trial in points:
            trial.check_differences()
            trial.check_gradient("loss", True)
            if case.seed % 7 < 3:  # compiling is what takes the time
                trial.check_slope(specialised=case.seed % 7 < 2)
    return len(points)


def on_numba(case):
    points = list(trials(case, "numba"))
    for trial in points:
        trial.check_differences()
        if case.seed % 7 < 6:
            trial.check_gradient("loss", True)
        else:
            trial.check_slope(specialised=True)
    return len(points)


def in_threads(case):
    from chunking import chunking_short_loops, last_chunk_first  # they import Numba

    with chunking_short_loops(), last_chunk_first():
        return on_numba(case)


def vectorised(case):
    with vectorising_short_loops():
        return (first_order if case.seed % 11 else products_and_second_order)(case)


def calling_small_helpers():
    policy = "adjoint.specialize.interpreter.call_policy"
    return mock.patch.multiple(
        policy, LIGHTEST_CALLED=1, MOST_DUPLICATED=0, _has_tunable_loop=lambda _: False
    )


def with_calls(case):
    with calling_small_helpers():
        if case.seed % 13 == 0:
            return (products_and_second_order if case.seed % 3 else batches_and_checkpoints)(case)
        points = list(itertools.islice((trial for trial in trials(case) if trial.args[-1]), 2))
        for trial in points:
            trial.check_gradient("loss", True)
            if case.seed % 4 == 1:
                trial.check_products(True)
        return len(points)


def recursion_on_numba(case):
    return on_numba(case)


def speculative(case):
    """The first call takes a profile, and later ones are compiled from it. Another point may take a side exit."""
    points = list(trials(case))
    for trial in [*points[:1], *points, *points[::-1]]:
        if case.seed % 7 < 4:
            trial.check_gradient("loss", True)
        elif case.seed % 7 < 6:
            trial.check_slope(specialised=True)
        else:
            trial.check_products(True)
    return len(points)


def writer_for(check):
    if check in (with_calls, recursion_on_numba):
        return CallWriter
    if check is in_threads:
        return LoopWriter
    return {vectorised: LoopWriter, speculative: SpeculativeWriter, on_numba: ShortWriter}.get(check, Writer)


def products_and_second_order(case, backend="numpy"):
    points = list(trials(case, backend))
    for trial in points:
        trial.check_gradient("loss", False)
        trial.check_gradient("guarded", True)
        trial.check_products(False)
        trial.check_products(True)
        expected = trial.second_order("loss", False)
        actual = trial.second_order("guarded" if case.seed % 4 == 1 else "loss", True)
        trial.close(actual, expected, "second order, specialised against general")
    return len(points)


def batches_and_checkpoints(case):
    points = list(itertools.islice(trials(case), 1))
    for trial in points:
        check_jacobians(trial)
        check_batches(trial)
        marked = load(with_checkpoints(case.program))
        for what, f in {"checkpointed": marked.loss, "checkpoint": checkpoint(marked.loss)}.items():
            trial.close(grad(f, trial.argnums)(*(given := trial.fresh())), trial.gradient, what)
            trial.close(given, trial.after, f"{what}: arguments")
    return len(points)


def within_a_budget(case):
    """Every loop is checkpointed, at every depth, as if its tapes were huge."""
    budget = budgets.Budget(1 + 1500 * (case.seed % 2), 2**40)
    with (
        mock.patch.object(budgets, "budget_for", lambda memory: budget),
        mock.patch.multiple(bounding, SMALL=0, FEWEST_SNAPSHOTS=-1),
    ):
        return (first_order if case.seed % 5 else products_and_second_order)(case)


def with_checkpoints(program):
    loops = re.sub(r"(?m)^(\s*for .* in )(range\(.*\)):$", r"\1checkpointed(\2, 2):", program)
    return f"from adjoint import checkpointed\n{loops}"


def check_jacobians(trial):
    module, argnums = trial.module, trial.argnums
    trial.close(jacfwd(module.loss, argnums)(*(args := trial.fresh())), trial.gradient, "jacfwd")
    trial.close(args, trial.after, "jacfwd: arguments")
    if not any(np.iscomplexobj(x) for x in (*args, *trial.outputs)):
        forward, reverse = (
            operator(module.program, argnums)(*trial.fresh()) for operator in (jacfwd, jacrev)
        )
        trial.close(reverse, forward, "jacrev against jacfwd")
        x, *rest = trial.fresh()
        product = hvp(module.loss)(x, np.cos(x), *rest)
        trial.close(
            hessian(module.loss)(*trial.fresh()) @ np.cos(trial.args[0]), product, "hessian against hvp"
        )


def check_batches(trial):
    loss, rest = trial.module.loss, trial.args[1:]

    def of_first(x, rest):
        return loss(x.copy(), *[a.copy() if isinstance(a, np.ndarray) else a for a in rest])

    batch = np.stack([trial.args[0], trial.args[0] * trial.args[0].dtype.type(1.01)])
    each = np.stack([grad(of_first)(x, rest) for x in batch])
    trial.close(vmap(grad(of_first), (0, None))(batch, rest), each, "vmap of grad")
    trial.close(grad(lambda x: np.sum(vmap(of_first, (0, None))(x, rest)))(batch), each, "grad of vmap")
