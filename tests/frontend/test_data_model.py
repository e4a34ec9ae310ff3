"""The answers of `data_model` are Python's own."""

import contextlib
import itertools
import operator

import pytest

from adjoint.frontend.data_model import Via, attribute_read, attribute_write, operator_methods


@pytest.mark.parametrize("op", [operator.add, operator.lt])
def test_an_operator_tries_its_methods_in_pythons_order(op):
    tried = []

    def method():
        def declines(self, other):
            tried.append(declines)
            return NotImplemented

        return declines

    names = ["__add__", "__radd__", "__lt__", "__gt__"]
    base = type("Base", (), {name: method() for name in names})
    classes = [
        base,
        type("Heir", (base,), {}),
        type("Overriding", (base,), {name: method() for name in names}),
        type("Stranger", (), {name: method() for name in names}),
        float,
    ]
    for left, right in itertools.product(classes, repeat=2):
        tried.clear()
        with contextlib.suppress(TypeError):
            op(left(), right())
        assert [m.function for m in operator_methods(op, left, right)] == tried, (left, right)


@pytest.mark.parametrize(
    "names", [[], ["__get__"], ["__set__"], ["__get__", "__set__"], ["__get__", "__delete__"]]
)
def test_an_instance_shadows_all_but_a_data_descriptor(names):
    descriptor = type("Descriptor", (), dict.fromkeys(names, lambda *args: None))
    x = type("Owner", (), {"a": descriptor()})()
    with contextlib.suppress(AttributeError):
        x.a = 1
    assert (attribute_write(type(x), "a").via is Via.INSTANCE) == ("a" in vars(x))
    vars(x)["a"] = 2
    assert attribute_read(type(x), "a").is_shadowed == (x.a == 2)
