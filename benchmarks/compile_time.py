"""Times the first call on straight-line functions of growing length. Linear time gives a steady last column."""

import importlib
import sys
import tempfile
import time
from pathlib import Path

import adjoint


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        sys.path.insert(0, folder)
        print(f"{'statements':>10} {'seconds':>10} {'ms each':>10}")
        for count in (1250, 2500, 5000, 10_000):
            body = "".join(f"    x = x + 1e-4 * np.sin(x + {k % 7})\n" for k in range(count))
            Path(folder, f"long{count}.py").write_text(f"import numpy as np\ndef f(x):\n{body}    return x\n")
            importlib.invalidate_caches()
            df = adjoint.grad(importlib.import_module(f"long{count}").f)
            start = time.perf_counter()
            df(0.3)
            seconds = time.perf_counter() - start
            print(f"{count:>10} {seconds:>10.1f} {1e3 * seconds / count:>10.2f}")


if __name__ == "__main__":
    main()
