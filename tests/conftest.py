import os

import pytest

# Verify the IR, and let a fault in a pass fail the test rather than fall back to the general translation.
os.environ["ADJOINT_STRICT"] = "1"


@pytest.fixture(params=["specialised", "general"])
def analyses(request, monkeypatch):
    """Runs a test with the analyses on, and again with them off."""
    monkeypatch.setenv("ADJOINT_ANALYSES", "1" if request.param == "specialised" else "0")
    return request.param == "specialised"
