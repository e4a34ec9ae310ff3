import importlib.util
import os
import sys
import textwrap

import pytest

# Verify the IR, and let a fault in a pass fail the test rather than fall back to the general translation.
os.environ["ADJOINT_STRICT"] = "1"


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
