"""The cases that go through public packages. Run as a script, it writes their table in docs/packages.md."""

import ast
import re
from pathlib import Path
from typing import NamedTuple

HERE = Path(__file__).resolve().parent
BENCHMARKS = HERE.parents[1] / "benchmarks/real"
PAGE = HERE.parents[1] / "docs/packages.md"
HEAD = "| Package | Version | Differentiated |\n| --- | --- | --- |\n"
VERSIONS = dict(re.findall(r"^([\w.-]+)==(\S+)", (HERE / "requirements.txt").read_text("utf-8"), re.M))


class Case(NamedTuple):
    path: Path
    name: str
    package: str
    what: str


def cases():
    """They are read and not imported, so no package is needed."""
    for path in sorted([*(HERE / "cases").glob("*.py"), *(BENCHMARKS / "cases").glob("*.py")]):
        for node in ast.parse(path.read_bytes()).body:
            if isinstance(node, ast.FunctionDef) and not node.name.startswith("_"):
                package, what = ast.get_docstring(node).removesuffix(".").split(": ", 1)
                yield Case(path, node.name, package, what)


def page():
    done = {}
    for case in cases():
        done.setdefault(case.package, []).append(case.what)
    rows = (
        f"| {name} | {VERSIONS[name]} | {'; '.join(done[name])} |\n" for name in sorted(done, key=str.lower)
    )
    return PAGE.read_text("utf-8").partition(HEAD)[0] + HEAD + "".join(rows)


if __name__ == "__main__":
    PAGE.write_text(page(), "utf-8")
