import pytest


@pytest.fixture(params=["specialised", "general"])
def analyses(request, monkeypatch):
    """Runs a test with the analyses on, and again with them off."""
    monkeypatch.setenv("ADJOINT_ANALYSES", "1" if request.param == "specialised" else "0")
    return request.param == "specialised"
