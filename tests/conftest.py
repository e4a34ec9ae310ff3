import gc
import importlib.util
import os
import re
import sys
import tempfile
import textwrap
import zlib

import pytest

# Verify the IR, and let a fault in a pass fail the test rather than fall back to the general translation.
os.environ["ADJOINT_STRICT"] = "1"
_kernels = tempfile.TemporaryDirectory(prefix="adjoint-kernels-")
os.environ["ADJOINT_CACHE_DIR"] = _kernels.name

SAMPLED = {
    r"test_library_habits.py::": 5,
    r"test_package_state.py::": 3,
    r"test_rules.py::test_rule\[(?!specialised.*float64)": 8,
    r"test_rules.py::test_rule\[": 2,
    r"test_rules.py::test_rule_in_a_batch\[": 4,
    r"test_tails.py::test_tails\[": 3,
    r"test_corpus.py::test_reverse\[general": 2,
    r"test_corpus.py::test_second\[": 2,
    r"test_jumps.py::test_a_jump_that_moves\[": 3,
    r"test_events.py::test_first_and_second_derivatives\[": 2,
    r"ties/test_spectra.py::.*\[": 2,
    r"test_tie_limits.py::test_(first|second)_derivatives\[": 2,
    r"test_jacobians.py::test_batched_seeds_agree_with_the_gradient\[": 2,
}
"""Of these large families, the usual run takes one case in so many, chosen by its name."""


def pytest_collection_modifyitems(config, items):
    def is_taken(item):
        shares = (share for pattern, share in SAMPLED.items() if re.search(pattern, item.nodeid))
        return zlib.crc32(item.name.encode()) % next(shares, 1) == 0

    if not (os.environ.get("ADJOINT_ALL_TESTS") or config.option.keyword):
        config.hook.pytest_deselected(items=[item for item in items if not is_taken(item)])
        items[:] = filter(is_taken, items)


@pytest.fixture(autouse=True)
def short_collections():
    """Compiled versions pile up over thousands of tests, and each full collection would walk them all."""
    yield
    gc.collect(1)
    gc.freeze()


@pytest.fixture
def module_from(tmp_path, monkeypatch):
    """Writes source to a real file, and imports it."""

    def write(text, name="program"):
        path = tmp_path / f"{name}.py"
        path.write_bytes(text if isinstance(text, bytes) else textwrap.dedent(text).encode())
        spec = importlib.util.spec_from_file_location(name, path)
        module = importlib.util.module_from_spec(spec)
        monkeypatch.setitem(sys.modules, name, module)
        exec(compile(path.read_bytes(), str(path), "exec"), vars(module))
        return module

    return write


@pytest.fixture(params=["specialised", "general"])
def analyses(request, monkeypatch):
    """Runs a test with the analyses on, and again with them off."""
    monkeypatch.setenv("ADJOINT_ANALYSES", "1" if request.param == "specialised" else "0")
    return request.param == "specialised"


@pytest.fixture
def command(tmp_path, monkeypatch, capsys):
    """Runs `adjoint` in this process, in a folder of its own. Gives its status, output and complaints."""
    from adjoint.cli import main

    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", sys.path.copy())
    monkeypatch.setattr(sys, "dont_write_bytecode", True)

    def forget():
        for name, module in list(sys.modules.items()):
            if (getattr(module, "__dict__", {}).get("__file__") or "").startswith(str(tmp_path)):
                del sys.modules[name]
        importlib.invalidate_caches()

    def run(*args):
        forget()
        try:
            status = main(list(map(str, args)))
        except SystemExit as stop:
            status = stop.code
        forget()
        return status, *capsys.readouterr()

    yield run
    forget()
