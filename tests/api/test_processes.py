"""Derivatives in pickles, other processes and threads."""

import gc
import os
import pickle
import subprocess
import sys
import textwrap
import threading
import warnings
from pathlib import Path

import cloudpickle
import numpy as np
import pytest

import adjoint
from adjoint.api import pickling

# `grad(np.sin)` and `value_and_grad(np.hypot, (0, 1))`, from before there was a format version.
UNVERSIONED_GRAD = (
    b"\x80\x04\x95y\x00\x00\x00\x00\x00\x00\x00\x8c\tfunctools\x94\x8c\x07partial\x94\x93\x94\x8c\x07adjoint\x94"
    b"\x8c\x04grad\x94\x93\x94\x85\x94R\x94(h\x05)}\x94(\x8c\x07argnums\x94K\x00\x8c\x03wrt\x94N\x8c\x07has_aux"
    b"\x94\x89\x8c\x07backend\x94NuNt\x94b\x8c\x05numpy\x94\x8c\x03sin\x94\x93\x94\x85\x94R\x94."
)
UNVERSIONED_VALUE_AND_GRAD = (
    b"\x80\x02cfunctools\npartial\nq\x00cadjoint\nvalue_and_grad\nq\x01\x85q\x02Rq\x03(h\x01)}q\x04(X\x07\x00\x00"
    b"\x00argnumsq\x05K\x00K\x01\x86q\x06X\x03\x00\x00\x00wrtq\x07NX\x07\x00\x00\x00has_auxq\x08\x89X\x07\x00\x00"
    b"\x00backendq\tNuNtq\nbcnumpy\nhypot\nq\x0b\x85q\x0cRq\r."
)
FORMAT_1 = b"cadjoint\n_restore\n(I1\nVgrad\ncnumpy\nsin\n(dVargnums\nI0\ns(dtR."


def run_script(tmp_path, text):
    (tmp_path / "script.py").write_text(textwrap.dedent(text))
    environment = os.environ | {"PYTHONPATH": str(Path(adjoint.__file__).parents[1])}
    done = subprocess.run(
        [sys.executable, "script.py"],
        cwd=tmp_path,
        env=environment,
        capture_output=True,
        text=True,
        timeout=300,
    )
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_stored_pickles_load():
    assert pickle.loads(UNVERSIONED_GRAD)(0.0) == pickle.loads(FORMAT_1)(0.0) == 1
    assert pickle.loads(UNVERSIONED_VALUE_AND_GRAD)(3.0, 4.0) == (5, (0.6, 0.8))


def test_every_stored_operator_and_public_name_loads():
    """Never write this file again: it stands for what users have stored. The operators are those of `np.prod`."""
    stored = pickle.loads(Path(__file__).with_name("format_1.pickle").read_bytes())
    x = np.array([1.0, 2, 3])
    gradient, curvature = [6, 3, 2], [[0, 3, 2], [3, 0, 1], [2, 1, 0]]
    wanted = dict.fromkeys(["grad", "jacfwd", "jacrev", "jacobian"], gradient)
    wanted |= {"value_and_grad": (6, gradient), "hessian": curvature, "nested": curvature, "vmap": x}
    wanted |= dict.fromkeys(["checkpoint", "custom_vjp", "custom_jvp"], 6)
    np.testing.assert_equal({name: stored[name](x) for name in wanted}, wanted)
    assert stored["hvp"](x, np.ones(3)).tolist() == [5, 4, 3]
    assert stored["sparse"](x).diagonal().tolist() == [2, 4, 6]
    assert stored["unflatten"](x[1:]) == {"a": 2, "b": [3, "text"]}
    assert all(value is getattr(adjoint, name) for name, value in stored["names"].items())
    assert "agree" in repr(stored["report"]) and stored["source"] == "x = 1"


def test_stored_results_and_errors_load(tmp_path):
    """Never write this file again either. In a new process, so that the pickle itself must find each module."""
    printed = run_script(
        tmp_path,
        f"""
        import pickle

        stored = pickle.load(open({str(Path(__file__).with_name("results.pickle"))!r}, "rb"))
        print(stored["explanation"], stored["report"], stored["source"], stored["unflatten"]([2.0]))
        print([type(error).__name__ for error in stored["errors"] if "cause" in str(error)])
        """,
    )
    assert "16 B" in printed and "At a kink" in printed and "def sin_pullback" in printed
    assert "{'a': 2.0}" in printed and "'Shortcut'" in printed and "'SlowLoopWarning'" in printed


def test_results_are_stored_under_the_modules_of_their_operators():
    for result in (adjoint.explain(lambda x: x * x, 1.0), adjoint.check_grads(np.sin, (1.0,))):
        stored = pickle.dumps(result)
        assert b"adjoint.diagnostics" not in stored and repr(pickle.loads(stored)) == repr(result)


@pytest.mark.parametrize("name", ["jacfwd", "jacrev", "jacobian", "hessian", "hvp", "vmap"])
def test_every_operator_pickles(name):
    df, x = getattr(adjoint, name)(adjoint.grad(np.prod) if name == "jacfwd" else np.prod), np.arange(1.0, 4)
    args = (x, x) if name == "hvp" else (x,)
    for library in (pickle, cloudpickle):
        np.testing.assert_array_equal(pickle.loads(library.dumps(df))(*args), df(*args))


def test_a_newer_pickle_says_so(monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(pickling, "FORMAT", 2)
        stored = pickle.dumps(adjoint.grad(np.sin))
    for newer in (stored, FORMAT_1.replace(b"Vgrad", b"Vcurl")):
        with pytest.raises(adjoint.AdjointError, match="newer adjoint"):
            pickle.loads(newer)


def test_cloudpickle_takes_closures_and_nested_derivatives():
    scale = 3.0
    df = adjoint.grad(adjoint.grad(lambda x: scale * x**3))
    assert df(2.0) == cloudpickle.loads(cloudpickle.dumps(df))(2.0) == 36


def test_cloudpickle_brings_the_source_along(tmp_path):
    run_script(
        tmp_path,
        """
        import adjoint, cloudpickle

        class Model:
            def square(self, x):
                return x * x

        @adjoint.grad
        def f(x):
            return Model().square(x) * x

        open("stored", "wb").write(cloudpickle.dumps(f))
        """,
    )
    (tmp_path / "script.py").unlink()
    assert pickle.loads((tmp_path / "stored").read_bytes())(2.0) == 12


def test_pools_of_processes(tmp_path):
    printed = run_script(
        tmp_path,
        """
        import multiprocessing, threading
        import adjoint, joblib

        def square(x):
            return x * x

        @adjoint.grad
        def cube(x):
            return x * square(x)

        def keep_compiling(done):
            while not done.wait(0.001):
                adjoint.source(adjoint.grad(lambda x: x * x), 1.0)

        if __name__ == "__main__":
            done = threading.Event()
            threading.Thread(target=keep_compiling, args=[done], daemon=True).start()
            for method in {"fork", "spawn"} & set(multiprocessing.get_all_start_methods()):
                with multiprocessing.get_context(method).Pool(1) as pool:
                    done.set()
                    assert pool.map(cube, [1.0, 2.0]) == [3, 12]
                    assert pool.map(adjoint.grad(square), [1.0, 2.0]) == [2, 4]
            jobs = [joblib.delayed(df)(2.0) for df in (cube, adjoint.grad(lambda x: 5 * square(x)))]
            print(*joblib.Parallel(2)(jobs))
        """,
    )
    assert printed.split() == ["12.0", "20.0"]


def test_first_calls_from_many_threads(module_from, analyses):
    program = module_from(
        "import numpy as np\n"
        + "".join(f"def f{k}(x):\n    return np.sum(np.tanh(x) * {k}.0 + np.var(x))\n" for k in range(3))
    )
    derivatives = [adjoint.grad(getattr(program, f"f{k}")) for k in range(3)]
    before = gc.isenabled(), sys.getrecursionlimit(), list(warnings.filters)
    barrier, results, interval = threading.Barrier(48), {}, sys.getswitchinterval()

    def work(k):
        barrier.wait()
        results[k] = derivatives[k % 3](np.zeros(2)).tolist()

    threads = [threading.Thread(target=work, args=[k]) for k in range(48)]
    sys.setswitchinterval(1e-5)
    try:
        for thread in threads:
            thread.start()
        for thread in threads:
            thread.join()
    finally:
        sys.setswitchinterval(interval)
    assert results == {k: [k % 3] * 2 for k in range(48)}
    assert (gc.isenabled(), sys.getrecursionlimit(), warnings.filters) == before
    assert all(len(versions.known) == 1 for df in derivatives for versions in df._versions.values())
