"""Data as people hold it."""

import numpy as np
import pandas as pd
import pytest
from checking import check
from scipy import special, stats

import adjoint

X = [0.5, 1.2, -0.7, 2.0]
TABLE = pd.DataFrame(
    {"x": [0.1, 0.4, 0.9, 1.3], "n": [1, 0, 2, 1], "y": [1.0, np.nan, 2.5, 3.0], "site": list("abab")},
    index=[7, 3, 5, 1],
)
FEATURES = TABLE[["x", "n"]]


def new_columns(p):
    t = TABLE.copy()
    t["fit"] = p[0] * t.x + p[1] * t["n"]
    t["fit"] *= p
    t.loc[t.site == "a", "y"] = p[2]
    t = t.assign(error=lambda d: (d.y - d.fit) ** 2).dropna()
    return t.error.values + t.loc[5, "fit"] + t[["fit", "error"]].sum(axis=1).to_numpy() + t.fit.iloc[0]


def grouped(p):
    t = TABLE.assign(r=TABLE.y * p)
    return t.groupby("x")["r"].sum().values @ p + t.r.groupby(t.site).transform("mean").values


def into_an_array(p):
    out = np.zeros(4)
    out[:] = TABLE.x * p
    out += TABLE.n * p[0]
    return np.asarray(out) + p[TABLE.n]


PROGRAMS = {
    "missing": lambda p: ((TABLE.y - p[0] * TABLE["x"] - p[1]) ** 2).sum() + np.mean(np.exp(p * TABLE.y)),
    "ufuncs": lambda p: np.sum(np.multiply(TABLE.x, p) + special.expit(np.power(p[1], TABLE.n)) / TABLE.y),
    "aligned": lambda p: (TABLE.x * p + (TABLE.n * p).iloc[::-1][:3]).fillna(p[0]).values,
    "methods": lambda p: (
        FEATURES.mul(p, axis=0).sub(FEATURES.mean() * p[0]).abs().values
        + (TABLE.y.add(p, fill_value=1)).max()
    ),
    "products": lambda p: (
        np.asarray(FEATURES @ p[:2] + FEATURES.dot(p[2:]) + np.dot(FEATURES, p[1:3])) * (p @ TABLE.x)
    ),
    "labels": lambda p: (FEATURES @ pd.Series({"n": p[0], "x": p[1] ** 2})).to_numpy(),
    "statistics": lambda p: (TABLE.y * p).std() + np.var(TABLE.y * p) + (TABLE.y * p).cumsum().median(),
    "densities": lambda p: (
        stats.norm.logpdf(TABLE.x, p[0] * TABLE.n, p[1]) + np.where(TABLE.x > 0.5, p, TABLE.n * p)
    ),
    "stacked": lambda p: np.column_stack([TABLE.x * p[0], TABLE.n, p]),
    "series": lambda p: (
        (TABLE.x * p).diff().clip(-1, 1).sort_values()[lambda s: s.notna()].shift(1, fill_value=0).values
    ),
    "frames": lambda p: (
        pd.concat(
            [pd.DataFrame({"a": p, "b": 1}), pd.DataFrame(np.outer(p, p[:2]), columns=["b", "a"])]
        ).values
    ),
    "apply": lambda p: (TABLE.x.apply(lambda v: v ** p[1]) * TABLE.site.map({"a": p[0], "b": p[2]})).values,
    "rows": lambda p: (
        TABLE.apply(lambda row: row.x * p[row["n"]], axis=1).sum() + sum(v * v for v in TABLE.x * p)
    ),
    "nullable": lambda p: (TABLE.y.astype("Float64") * p[0]).sum(),
    "converted": lambda p: (
        FEATURES.assign(r=p, k=p * 1.1).astype({"n": float, "k": int}).values.T
        * (TABLE.x * p).astype(bool).values
    ),
    "options": lambda p: (
        TABLE.assign(r=p).sum(axis="rows", numeric_only=True).values
        + (FEATURES * p[1]).clip(TABLE.x * p, axis=0).diff(1, 1).n.values
        + (TABLE.x * p).pct_change(fill_method=None).fillna(0).values
    ),
    "columns": new_columns,
    "groups": grouped,
    "array": into_an_array,
}


def keeps_its_name(p):
    s = pd.Series(p, name="a")
    s += pd.Series(p * p, name="b")
    return s.to_frame()["a"].values


PROGRAMS |= {
    "name": keeps_its_name,
    "crossed": lambda p: pd.Series(p).clip(p[1] + 0.1, 0.1).values + pd.Series(p).clip(np.nan, 1).values,
    "changes": lambda p: (TABLE.y * p).pct_change().fillna(0).values,
    "floats": lambda p: np.array(pd.Series(p).tolist()) * (type(next(iter(pd.Series(p)))) is float),
}


@pytest.mark.parametrize("unit", [0.0, 1e-12, 1e12])
@pytest.mark.parametrize("sort", [True, False])
@pytest.mark.parametrize("count", [1, 2])
def test_groups_with_unobserved_categories(count, sort, unit):
    keys = [pd.Categorical(list("cacb"), list("dabc")), pd.Categorical([1, 0, 0, None], [2, 1, 0])][:count]

    def f(p):
        return pd.Series(p).groupby(keys, observed=False, sort=sort).sum().to_numpy()

    wanted = np.transpose([f(p) for p in np.eye(4)])
    np.testing.assert_allclose(adjoint.jacfwd(f)(np.array(X) * unit), wanted)


@pytest.mark.filterwarnings("ignore:The default fill_method")
@pytest.mark.parametrize("name", PROGRAMS)
def test_pandas(name):
    check(PROGRAMS[name], X, order=2 if name in ("missing", "products", "columns") else 1)


@pytest.mark.parametrize(
    "f",
    [
        lambda p: (TABLE.x * p).rolling(3).skew(),
        lambda p: TABLE.assign(r=p).set_index("r").index.values,
        lambda p: TABLE.assign(r=p).groupby("r")["x"].sum().index.values,
        lambda p: TABLE.assign(r=p).iloc[0]["r"],
        lambda p: (TABLE.assign(r=p) * 2).r,
        lambda p: (TABLE.x * p).astype("Float64"),
        lambda p: (TABLE.x * p).apply(func=np.sin),
        lambda p: FEATURES.assign(r=p).sort_values(7, axis=1).values[0],
    ],
)
def test_refusals(f):
    with pytest.raises(adjoint.AdjointError):
        adjoint.grad(lambda p: np.sum(f(p)))(np.array(X))


def test_arrays_in_any_memory(tmp_path, analyses):
    def loss(w, data):
        return np.sum(np.tanh(data @ w) * data[0]) + np.sum(np.ravel(w) * np.arange(9))

    plain = np.arange(9.0).reshape(3, 3) / 9
    np.save(tmp_path / "data.npy", plain)
    frozen = plain.copy()
    frozen.flags.writeable = False
    want = adjoint.grad(loss, (0, 1))(plain, plain.copy())
    for form in (np.load(tmp_path / "data.npy", "r"), frozen, np.asfortranarray(plain), plain.tolist()):
        for w, data in [(form, plain), (plain, form)]:
            got = adjoint.grad(loss, (0, 1))(w, data)
            np.testing.assert_allclose(got, want)
            assert all(isinstance(g, list) or g.flags.writeable for g in got)
