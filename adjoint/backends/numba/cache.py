"""Keeps compiled kernels on disk. Whatever goes wrong here, the kernel is only compiled again."""

from __future__ import annotations

import contextlib
import hashlib
import os
import tempfile
from pathlib import Path

import platformdirs

MOST_ENTRIES = 4096
DIGEST = hashlib.sha256().digest_size


def folder() -> Path:
    return Path(
        os.environ.get("ADJOINT_CACHE_DIR") or platformdirs.user_cache_dir("adjoint", appauthor=False)
    )


def _seal(key: str, data: bytes) -> bytes:
    """It covers the key, so an entry under another's name counts as damaged."""
    return hashlib.sha256(key.encode() + data).digest()


def read(key: str) -> bytes | None:
    try:
        with open(folder() / f"{key}.kernel", "rb") as file:
            if hasattr(os, "getuid") and os.fstat(file.fileno()).st_uid not in (0, os.getuid()):
                return None  # an entry is code, so another user's is not run
            stored = file.read()
    except (OSError, RuntimeError):
        return None
    return stored[DIGEST:] if stored[:DIGEST] == _seal(key, stored[DIGEST:]) else None


def write(key: str, data: bytes) -> None:
    """An entry appears whole or not at all, whoever else is writing it, and even if this process is killed."""
    with contextlib.suppress(OSError, RuntimeError):
        (home := folder()).mkdir(mode=0o700, parents=True, exist_ok=True)
        handle, draft = tempfile.mkstemp(".kernel", "draft-", home)
        try:
            with os.fdopen(handle, "wb") as file:
                file.write(_seal(key, data) + data)
            os.replace(draft, home / f"{key}.kernel")
        except BaseException:
            os.unlink(draft)
            raise
        if len(entries := list(home.glob("*.kernel"))) > MOST_ENTRIES:
            for entry in sorted(entries, key=os.path.getmtime)[: MOST_ENTRIES // 4]:
                entry.unlink(missing_ok=True)
