"""The README and every page under docs/ are true: examples run, outputs match, and links lead somewhere.

The blocks of a page run in order, in one namespace and one folder, as a reader would type them.

| Fence | Is |
| --- | --- |
| `python` | run from a file. A first line such as `# rod.py` names the file, so that commands can use it |
| `text output`, `python output` | what the block before it printed, warned or raised. `...` matches any text |
| `console` | `$ adjoint` commands, each with what it prints |
| `sh` | commands. `adjoint` is run. The others install or measure, so only what they name is looked for |
"""

import ast
import contextlib
import doctest
import inspect
import io
import os
import re
import shlex
import shutil
import sys
import tomllib
import types
import warnings
from pathlib import Path

import pytest
from markdown_it import MarkdownIt

import adjoint
from adjoint.ops.registry import RECORDS

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
REFERENCE = (ROOT / "docs/reference.md").read_text("utf-8")
every_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))


def tokens_of(page):
    """Its blocks, and the pieces of its paragraphs."""
    blocks = MarkdownIt("commonmark").enable("table").parse(page.read_text("utf-8"))
    return [token for block in blocks for token in [block, *(block.children or ())]]


def assert_shows(shown, printed, place):
    shown, printed = (re.sub(r"[ \t]+$", "", text.strip("\n"), flags=re.M) for text in (shown, printed))
    if not doctest.OutputChecker().check_output(shown, printed, doctest.ELLIPSIS):
        pytest.fail(f"{place} shows\n\n{shown}\n\nbut the output is\n\n{printed}", pytrace=False)


def run_python(code, module, folder):
    """What a reader sees. Each block gets a new folder, since a file that changes loses its functions."""
    named = re.match(r"# (\w+\.py)\n", code)
    folder.mkdir()
    path = folder / (named[1] if named else "example.py")
    path.write_text(code, "utf-8")
    if named:
        shutil.copy(path, folder.parent)
    with contextlib.redirect_stdout(io.StringIO()) as seen, warnings.catch_warnings():
        warnings.simplefilter("default", RuntimeWarning)
        warnings.filterwarnings(
            "ignore", category=DeprecationWarning, module="(?!example|adjoint)"
        )  # as Python does
        warnings.showwarning = lambda text, kind, file, line, *_: print(
            f"{file}:{line}: {kind.__name__}: {text}"
        )
        try:
            exec(compile(code, str(path), "exec"), vars(module))
        except adjoint.AdjointError as error:
            print(f"{type(error).__name__}: {error}")
    return seen.getvalue().replace(f"{folder}{os.sep}", "")


def run_adjoint(line, command):
    program, *words = shlex.split(line, comments=True)
    assert program == "adjoint", f"only adjoint's output can be checked, so use an `sh` block for: {line}"
    status, output, complaints = command(*words)
    assert status == 0, f"{line}\n{complaints}"
    return output + complaints


@pytest.fixture
def module(monkeypatch):
    """The namespace of a page. The rules that it adds go with it."""
    monkeypatch.setitem(sys.modules, "example", types.ModuleType("example"))
    yield sys.modules["example"]
    for key, record in list(RECORDS.items()):
        if getattr(record.function, "__module__", None) == "example":
            del RECORDS[key]


@every_page
def test_its_examples_run_and_print_what_it_shows(page, module, command, tmp_path):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    blocks = [token for token in tokens_of(page) if token.type == "fence"]
    while blocks:
        block = blocks.pop(0)
        place = f"{page.name}, line {block.map[0] + 1},"
        if block.info == "python":
            for framework in re.findall(r"^import (jax|pvlib|pytensor|torch)$", block.content, re.M):
                pytest.importorskip(framework)
            shown = blocks.pop(0).content if blocks and blocks[0].info.endswith(" output") else ""
            printed = run_python(block.content, module, tmp_path / str(block.map[0]))
            assert_shows(shown, printed, place)
        elif block.info == "console":
            for exchange in re.split(r"^\$ ", block.content, flags=re.M)[1:]:
                line, _, shown = exchange.partition("\n")
                assert_shows(shown, run_adjoint(line, command), place)
        else:
            assert block.info == "sh", f"{place} has a block of no known sort: see the top of {__file__}"
            for line in re.findall(r"^adjoint .*", block.content, re.M):
                run_adjoint(line, command)


@every_page
def test_the_targets_extras_and_files_that_it_names_exist(page):
    code = "\n".join(
        token.content
        for token in tokens_of(page)
        if token.type in ("code_inline", "code_block") or token.info == "sh"
    )
    targets = re.findall(r"^([\w-]+):", (ROOT / "Makefile").read_text(), re.M)
    assert set(re.findall(r"^make ([\w-]+)", code, re.M)) <= set(targets)
    extras = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["optional-dependencies"]
    assert {x for some in re.findall(r'"\.\[(.*?)\]"', code) for x in some.split(",")} <= set(extras)
    paths = re.findall(r"(?<![\w/.])(?:adjoint|benchmarks|docs|examples|tests|\.ci)/[\w./*-]*", code)
    assert [path for path in paths if not any(ROOT.glob(path))] == []
    if page.name == "architecture.md":  # its paths start anywhere in the package
        parts = re.findall(r"^[\w/]+(?:/|\.py)$", code, re.M)
        assert [part for part in set(parts) - set(paths) if not any((ROOT / "adjoint").rglob(part))] == []


def anchors_of(page):
    """As GitHub makes them."""
    tokens = tokens_of(page)
    titles = [title.content for start, title in zip(tokens, tokens[1:]) if start.type == "heading_open"]
    return {re.sub(r"[^\w\- ]", "", title).lower().replace(" ", "-") for title in titles}


def links_of(page):
    """Those within the repository, each as a path and an anchor."""
    for token in tokens_of(page):
        link = token.attrs.get("href") or token.attrs.get("src")
        if link and "://" not in link:
            path, _, anchor = link.partition("#")
            yield (page.parent / path).resolve() if path else page, anchor


@every_page
def test_its_links_lead_somewhere(page):
    for path, anchor in links_of(page):
        assert path.exists()
        assert not anchor or anchor in anchors_of(path), f"{path.name} has no #{anchor}"


def test_every_page_can_be_reached_from_the_readme():
    reached = [ROOT.resolve() / "README.md"]
    for page in reached:
        reached += {path for path, _ in links_of(page) if path.suffix == ".md" and path not in reached}
    assert {page.resolve() for page in PAGES} <= set(reached)


def test_the_reference_has_the_public_names_and_no_others():
    assert sorted(re.findall(r"^### `(\w+)`$", REFERENCE, re.M)) == sorted(adjoint.__all__)


@pytest.mark.parametrize("name", [name for name in adjoint.__all__ if name != "AdjointError"])
def test_the_reference_has_the_true_signature(name):
    shown = re.search(rf"^### `{name}`\n\n`({name}\(.*?\))`", REFERENCE, re.M | re.S)[1]
    signature = inspect.signature(getattr(adjoint, name))
    bare = inspect.Signature([p.replace(annotation=p.empty) for p in signature.parameters.values()])
    assert ast.unparse(ast.parse(f"def {shown}: ...")) == ast.unparse(ast.parse(f"def {name}{bare}: ..."))


def found_in_the_source(pattern):
    texts = [path.read_text("utf-8") for path in (ROOT / "adjoint").rglob("*.py")]
    return {found for text in texts for found in re.findall(pattern, text, re.M)}


def test_the_reference_has_the_environment_variables():
    listed = set(re.findall(r"^\| `(ADJOINT_\w+)", REFERENCE, re.M))
    assert listed == found_in_the_source(r'"(ADJOINT_\w+)"')


def test_the_reference_has_the_format_numbers():
    from adjoint.api import pickling
    from adjoint.export import files

    assert f"The pickle format is number {pickling.FORMAT}." in REFERENCE
    assert files.FIRST_LINE in REFERENCE


def test_the_page_on_the_command_has_every_command_and_option(command):
    page = (ROOT / "docs/cli.md").read_text("utf-8")
    names = re.findall(r"^    (\w+)  ", command("--help")[1], re.M)
    assert set(names) == set(re.findall(r"^\| `adjoint (\w+)", page, re.M))
    helps = command("--help")[1] + "".join(command(name, "--help")[1] for name in names)
    assert set(re.findall(r"--[a-z][\w-]*", helps)) == set(re.findall(r"--[a-z][\w-]*", page))
