import collections
import dataclasses
import pickle
import types

import numpy as np
import pytest

import adjoint
from adjoint.runtime import trees

Pair = collections.namedtuple("Pair", "w b")


@dataclasses.dataclass(frozen=True)
class Layer:
    w: np.ndarray
    name: str
    scale: float


def parameters():
    return {
        "layers": [Layer(np.asfortranarray(np.arange(6.0).reshape(2, 3)), "first", 2.0)],
        "pair": Pair(np.ones(2, np.float32), np.float64(3)),
        "extra": (types.SimpleNamespace(z=1 + 2j, count=4), np.array(5.0), None),
    }


def loss(p):
    layer, (extra, offset, _) = p["layers"][0], p["extra"]
    return (
        np.sum(layer.w**2) * layer.scale
        + p["pair"].w.sum() * p["pair"].b
        + abs(extra.z) ** extra.count
        + offset
    )


def test_a_round_trip_keeps_types_and_shares_nothing():
    p = parameters()
    vector, unflatten = adjoint.flatten(p)
    assert vector.tolist() == [0, 1, 2, 3, 4, 5, 2, 1, 1, 3, 1, 2, 5]
    for rebuild in (unflatten, pickle.loads(pickle.dumps(unflatten))):
        back = rebuild(vector)
        assert repr(back) == repr(p)
        assert not any(np.shares_memory(x, vector) for x in trees.leaves(back) if trees.is_inexact(x))
    assert b"adjoint." not in pickle.dumps(unflatten)


def test_unflatten_is_differentiated(analyses):
    vector, unflatten = adjoint.flatten(parameters())
    df = adjoint.grad(lambda v: loss(unflatten(v)))
    np.testing.assert_allclose(df(vector), adjoint.flatten(adjoint.grad(loss)(parameters()))[0])
    assert (df.latest.reason is None) == analyses


def test_flatten_is_differentiated(analyses):
    def penalty(p):
        vector, unflatten = adjoint.flatten(p)
        return vector @ vector + unflatten(3 * vector)["extra"][1]

    want = 2 * adjoint.flatten(parameters())[0] + 3 * np.eye(13)[12]
    np.testing.assert_allclose(adjoint.flatten(adjoint.grad(penalty)(parameters()))[0], want)


def test_other_containers(analyses):
    p = collections.defaultdict(list, a=collections.deque([1.0, 2.0], 5), b=collections.OrderedDict(c=3.0))
    vector, unflatten = adjoint.flatten(p)
    assert repr(unflatten(vector)) == repr(p)
    assert adjoint.grad(lambda v: unflatten(v)["a"][1] * unflatten(v)["b"]["c"])(vector).tolist() == [0, 3, 2]


def test_integers_and_empty_trees():
    assert adjoint.flatten([1, np.arange(2)])[1](np.array([0.5, 1, 2]))[0] == 0.5
    assert adjoint.flatten({})[0].shape == (0,)
    assert adjoint.flatten([np.ones(2, np.float32)])[0].dtype == np.float32


def test_a_vector_of_the_wrong_length_is_an_error():
    with pytest.raises(ValueError, match="length 2"):
        adjoint.flatten([1.0, 2.0])[1](np.ones(3))
