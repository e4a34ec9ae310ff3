"""The same random programs: batches and checkpoints must not change a derivative."""

import re

import numpy as np
import pytest
from generator import argument_sets, program_text
from test_differential import ARGNUMS, SEEDS, Trial, is_tame, load

from adjoint import checkpoint, grad, hessian, hvp, jacfwd, jacrev, vmap

pytestmark = pytest.mark.filterwarnings("ignore:nothing is recomputed")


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


@pytest.mark.parametrize("seed", SEEDS[::3])
def test_random_program(seed, tmp_path):
    print(program := program_text(seed))
    module = load(program, tmp_path / f"batched_{seed}.py")
    marked = load(with_checkpoints(program), tmp_path / f"checkpointed_{seed}.py")
    for args in argument_sets(seed):
        if not is_tame(module, args):
            continue
        trial = Trial(module, args, ARGNUMS[seed % len(ARGNUMS)], "numpy")
        if max(np.max(np.abs(part)) for part in trial.gradient) <= 300:
            check_jacobians(trial)
            check_batches(trial)
            for what, f in {"checkpointed": marked.loss, "checkpoint": checkpoint(marked.loss)}.items():
                trial.close(grad(f, trial.argnums)(*(given := trial.fresh())), trial.gradient, what)
                trial.close(given, trial.after, f"{what}: arguments")
            return
    pytest.skip("it overflows at every point")
