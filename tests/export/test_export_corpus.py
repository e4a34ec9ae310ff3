"""The realistic programs, exported, and checked against finite differences where adjoint cannot be imported."""

import inspect
import os
import subprocess
import sys

import run
from test_export import assert_standalone

STRIDE = int(os.environ.get("EXPORT_STRIDE", 6))
"""Every sixth program is taken, unless this is set to 1."""

CHECK = """
import importlib, sys, types
sys.path.insert(0, sys.argv[1])
import run

def stand_in(f, argnums, backend):
    def value_and_grad(*args, **kwargs):
        value, gradient = getattr(exported, exported.__all__[0])(*args, **kwargs)
        return value, gradient if len(argnums) > 1 else (gradient,)
    return value_and_grad

# It has no submodules, so nothing can be imported from it.
sys.modules["adjoint"] = types.SimpleNamespace(value_and_grad=stand_in)
for k, (name, case, _) in enumerate(run.collect(["programs"])):
    if name in sys.argv[2:]:
        exported = importlib.import_module(f"exported_{k}")
        run.check_reverse(case, "numpy")
        print(name)
"""


def test_the_programs_export(command, tmp_path):
    written, chosen = [], list(enumerate(run.collect(["programs"])))[::STRIDE]
    for k, (name, case, file) in chosen:
        position = sys.modules[file.stem].CASES.index(case)
        parameters = list(inspect.signature(case.f).parameters)
        status, _, complaint = command(
            *("export", f"{file.stem}:{case.f.__name__}", "-o", f"exported_{k}.py", "--backend", "numpy"),
            *(f"--wrt={parameters[argnum]}" for argnum in case.argnums),
            f"--example=*CASES[{position}].make(np.random.default_rng(0)), **CASES[{position}].kwargs",
        )
        if status == 0:
            assert_standalone((tmp_path / f"exported_{k}.py").read_text("utf-8"))
            written.append(name)
        else:
            assert status == 1 and f'{file}", line' in complaint, complaint
    print(f"{len(written)} of {len(chosen)} programs export")
    assert len(written) >= 0.9 * len(chosen)
    done = subprocess.run([sys.executable, "-c", CHECK, run.HERE, *written], capture_output=True, text=True)
    assert done.stdout.split() == written, done.stderr
