"""The search for active values, and putting back what f has changed."""

import collections
import sysconfig

import pytest

from adjoint.dynamic.store import Store
from adjoint.dynamic.ties.replay import Replay

LIBRARY = """
def make():
    held = None

    class Model:
        table = []
        options = ({}, 1)

        @property
        def size(self):
            return held

        def fit(self, rate=0.5, *, damping=None):
            pass

    return Model
"""
HIDING = {
    "attribute": lambda cls, x: setattr(cls, "rate", x),
    "container": lambda cls, x: cls.table.append(x),
    "option": lambda cls, x: cls.options[0].update(rate=(x,)),
    "cell": lambda cls, x: setattr(cls.size.fget.__closure__[0], "cell_contents", [x]),
    "default": lambda cls, x: setattr(cls.fit, "__defaults__", (x,)),
    "keyword": lambda cls, x: cls.fit.__kwdefaults__.update(damping=x),
    "method": lambda cls, x: setattr(cls, "fit", lambda self: x),
}


@pytest.mark.parametrize("place", HIDING)
def test_a_value_is_found_in_a_class_that_was_searched_before(place):
    scope = {"__name__": "library"}
    exec(compile(LIBRARY, sysconfig.get_path("purelib") + "/library.py", "exec"), scope)
    cls, store, x = scope["make"](), Store(), float("1.5")
    store.set_active(x)
    assert not store.reaches(cls())
    HIDING[place](cls, x)
    assert store.reaches(cls())


class Node:
    def __hash__(self):
        return self.number


@pytest.mark.parametrize("kind", [dict, collections.Counter, set])
def test_a_container_is_put_back_although_its_keys_have_lost_their_hashes(kind):
    replay, node, table = Replay(), Node(), kind()
    replay.changing(node)
    replay.changing(table)
    node.number = 7
    table.update({node: 1})
    with replay.unseen():
        replay.rewind()
        assert not table and not vars(node)
    assert node in table
