"""The generated code of every program in the corpus is tidy, and the same in every process."""

import ast
import hashlib
import os
import subprocess
import sys
from pathlib import Path

import pytest
import run
from pyflakes.checker import Checker

import adjoint

CASES = {name: case for name, case, _ in run.collect([str(run.HERE / "programs")])}


def text_of(case):
    df = adjoint.value_and_grad(case.f, case.argnums, backend="numpy")
    try:
        return str(adjoint.source(df, *run.fresh(case), **case.kwargs))
    except adjoint.AdjointError:
        return ""


def digest(text):
    return hashlib.sha256(text.encode()).hexdigest()


@pytest.fixture(scope="module")
def texts():
    return {name: text_of(case) for name, case in CASES.items()}


def test_pyflakes_finds_nothing(texts):
    found = []
    for name, text in texts.items():
        notes = [line for line in text.splitlines() if line.startswith("# Supplied by the loader: ")]
        supplied = [name for note in notes for name in note.partition(": ")[2].split(", ")]
        found += map(str, Checker(ast.parse(text), name, builtins=supplied).messages)
    assert sum(map(bool, texts.values())) > 60
    assert found == []


def test_only_comments_and_messages_make_long_lines(texts):
    lines = [line for text in texts.values() for line in text.splitlines() if len(line) > 120]
    assert [line for line in lines if "#" not in line and "'" not in line] == []


def test_another_process_writes_the_same_text(texts):
    seed = "2" if os.environ.get("PYTHONHASHSEED") == "1" else "1"
    paths = os.pathsep.join([str(Path(adjoint.__file__).parent.parent), str(run.HERE)])
    environment = os.environ | {"PYTHONHASHSEED": seed, "PYTHONPATH": paths, "ADJOINT_STRICT": "0"}
    printed = subprocess.run(
        [sys.executable, __file__], env=environment, capture_output=True, text=True, check=True
    )
    assert dict(map(str.split, printed.stdout.splitlines())) == {n: digest(text) for n, text in texts.items()}


if __name__ == "__main__":
    for name, case in CASES.items():
        print(name, digest(text_of(case)))
