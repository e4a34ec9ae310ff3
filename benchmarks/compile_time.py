"""Times the first call on functions of growing length, with an empty disk cache.

Linear time gives a steady last column.
"""

import importlib
import os
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

import adjoint

LOOP = "    for _ in range(12):\n"
PROGRAMS = {
    "straight": ("numpy", "", "    x = x + 1e-4 * np.sin(x + {k})\n", 0.3, (1250, 2500, 5000, 10_000)),
    "numbers": ("numba", LOOP, "        x = x + 1e-4 * np.sin(x * x + {k})\n", 0.3, (30, 60, 120)),
    "arrays": ("numba", LOOP, "        x = x + 1e-4 * np.sin(x * x + {k})\n", np.ones(50), (30, 60, 120)),
    "stencils": ("numba", LOOP, "        x = x * np.roll(x, 1, {k} % 2)\n", np.ones((9, 9)), (30, 60, 120)),
}
"""The back end, the head and the repeated line of the body, the argument, and the numbers of lines."""


def first_call(folder: str, name: str, backend: str, body: str, x: object) -> float:
    Path(folder, f"{name}.py").write_text(f"import numpy as np\ndef f(x):\n{body}    return np.sum(x)\n")
    importlib.invalidate_caches()
    df = adjoint.grad(importlib.import_module(name).f, backend=backend)
    start = time.process_time()
    df(x)
    return time.process_time() - start


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        sys.path.insert(0, folder)
        os.environ["ADJOINT_CACHE_DIR"] = folder
        first_call(folder, "start_up", "numba", f"{LOOP}        x = x * x\n", 1.0)
        print(f"{'program':>10} {'statements':>10} {'seconds':>10} {'ms each':>10}")
        for name in sys.argv[1:] or PROGRAMS:
            backend, head, line, x, counts = PROGRAMS[name]
            for count in counts:
                body = head + "".join(line.format(k=k % 7) for k in range(count))
                seconds = first_call(folder, f"{name}{count}", backend, body, x)
                print(f"{name:>10} {count:>10} {seconds:>10.1f} {1e3 * seconds / count:>10.2f}", flush=True)


if __name__ == "__main__":
    main()
