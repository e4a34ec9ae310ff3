"""A library's code takes other routes than the user's, wherever the library has been put."""

from adjoint.frontend.callees import is_installed


def test_packages_beside_the_users_own_code(tmp_path, monkeypatch):
    (about := tmp_path / "waves-1.0.dist-info").mkdir()
    (about / "RECORD").write_text("waves/core/tides.py,sha256=0,1\nripple.py,sha256=0,1\n")
    monkeypatch.syspath_prepend(tmp_path)
    files = "waves/core/tides.py", "ripple.py", "model.py", "mine/waves/tides.py"
    assert [is_installed(str(tmp_path / file)) for file in files] == [True, True, False, False]


def test_debians_packages(tmp_path):
    assert is_installed(str(tmp_path / "python3" / "dist-packages" / "waves.py"))
