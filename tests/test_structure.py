"""The shape of the package: no import circle, shallow classes, and transforms that are no specialisers.

Classes are read from the source, so that nothing is imported and those inside functions count too.
"""

import ast
import functools
import graphlib
import re
from pathlib import Path

import grimp
import pytest

import adjoint
from adjoint.driver.settings import Settings
from adjoint.dynamic import debugging, watching
from adjoint.dynamic.forward import Forward
from adjoint.dynamic.reverse import Reverse

ROOT = Path(adjoint.__file__).parent
MOST_ANCESTORS = 3
IMPORTS_AND_CLASSES = re.compile(
    r"\n *(?:(from adjoint[\w.]* import (?:\([^)]*\)|.*))|(class \w+(?:\([^:]*\))?):)"
)


def test_no_module_is_in_an_import_circle():
    """Imports inside functions and under `TYPE_CHECKING` count."""
    graph = grimp.build_graph("adjoint", exclude_type_checking_imports=False, cache_dir=None)
    imports = {module: graph.find_modules_directly_imported_by(module) for module in sorted(graph.modules)}
    circles = []
    while True:
        try:
            graphlib.TopologicalSorter(imports).prepare()
            break
        except graphlib.CycleError as error:
            circle = error.args[1][::-1]
            circles.append(" -> ".join(circle))
            imports[circle[0]].remove(circle[1])
    assert not circles, "\n".join(circles)


@functools.cache
def definitions():
    """The bases of each class as they are written, and the origin of each imported name. Keys are dotted."""
    bases, origins = {}, {}
    for path in ROOT.rglob("*.py"):
        module = ".".join(path.relative_to(ROOT.parent).with_suffix("").parts).removesuffix(".__init__")
        found = IMPORTS_AND_CLASSES.findall(path.read_text("utf-8"))  # parsing whole files takes seconds
        for node in ast.parse("\n".join(line or f"{header}: pass" for line, header in found)).body:
            if isinstance(node, ast.ImportFrom):
                origins |= {f"{module}.{x.asname or x.name}": f"{node.module}.{x.name}" for x in node.names}
            elif isinstance(node, ast.ClassDef):
                written = (base.value if isinstance(base, ast.Subscript) else base for base in node.bases)
                bases[f"{module}.{node.name}"] = [f"{module}.{ast.unparse(base)}" for base in written]
    return bases, origins


def resolved(name):
    """Where a dotted name is defined."""
    origins = definitions()[1]
    if name in origins and origins[name] != name:
        return resolved(origins[name])
    owner, _, last = name.rpartition(".")
    return name if not owner or (found := resolved(owner)) == owner else resolved(f"{found}.{last}")


def ancestors(name):
    """Those that are ours."""
    bases = definitions()[0]
    parents = {*map(resolved, bases[name])} & bases.keys() - {name}
    return parents.union(*map(ancestors, parents))


def test_ancestors_are_those_that_python_finds():
    classes = type(adjoint.grad(abs)).__mro__[:-1]
    own, *others = (f"{cls.__module__}.{cls.__name__}" for cls in classes)
    assert ancestors(own) == set(others)


def test_classes_are_shallow():
    counts = {name: len(ancestors(name)) for name in definitions()[0]}
    deep = [f"{name} has {count}" for name, count in sorted(counts.items()) if count > MOST_ANCESTORS]
    assert not deep, "\n".join(deep)


@pytest.mark.parametrize("mode", [Forward, Reverse])
def test_so_are_the_classes_that_are_mixed_at_run_time(mode):
    with debugging.setting(debugging.DEBUGGING, True):
        classes = [type(watching.start(mode, Settings(), None))]
    tally = watching.Tally()
    with watching.tallying(tally):
        classes.append(type(calls := watching.start(mode, Settings(), None)))
    if mode is Reverse:
        with watching.adopted(calls):
            classes.append(type(calls))
    for cls in classes:
        assert mode in cls.__bases__ and len(cls.__mro__[1:-1]) <= MOST_ANCESTORS


def test_no_transform_inherits_from_the_specialiser():
    heirs = [
        name
        for name in sorted(definitions()[0])
        if name.startswith("adjoint.transforms.")
        and any(ancestor.startswith("adjoint.specialize.") for ancestor in ancestors(name))
    ]
    assert not heirs, "\n".join(heirs)
