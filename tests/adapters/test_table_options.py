"""The options of statistics of tables, and the functions that choose rows."""

import os

import numpy as np
import pytest
from checking import check

from adjoint import AdjointError, grad

pd = pytest.importorskip("pandas")
X = np.random.default_rng(0).normal(size=8)
GAPS = np.array([1, 1, np.nan, 1, 1, 1, np.nan, 1])
TIMES = pd.DataFrame({"t": np.arange(8.0)})


def table(x):
    return pd.DataFrame({"x": x, "y": np.sin(x) * GAPS})


CASES = {
    "defaults spelt out": lambda t: t.skew(axis=0, skipna=True),
    "pairwise": lambda t: t.corr(method="pearson") + t.cov(),
    "sample": lambda t: t.sample(5, replace=True, random_state=0),
    "spread": lambda t: t.ewm(span=3).std(),
}
if os.environ.get("ADJOINT_ALL_TESTS"):
    CASES |= {
        "ddof": lambda t: t.dropna().cov(ddof=0) * t["x"].cov(t["y"], ddof=0),
        "ranks": lambda t: t.corr("spearman") * t.mean(),
        "corrwith": lambda t: t.corrwith(t["x"] ** 2),
        "quantile": lambda t: t.quantile(0.3, axis=1) + t["x"].quantile(0.3, interpolation="lower"),
        "duplicates": lambda t: pd.concat([t, t]).drop_duplicates(ignore_index=True),
        "unique": lambda t: pd.Series(t["x"].unique() * pd.unique(t["x"].to_numpy())),
        "bins": lambda t: t["x"] * (pd.qcut(t["x"], 3, labels=False) + pd.cut(t["x"], [-9, 0, 9]).cat.codes),
        "numeric": lambda t: pd.to_numeric(t["y"]),
        "as of": lambda t: pd.merge_asof(TIMES + 0.5, pd.concat([TIMES, t], axis=1), on="t"),
        "by column": lambda t: t.agg({"y": "sum", "x": "std"}),
        "rows": lambda t: t.apply(lambda row: row * row["x"], axis=1),
        "window list": lambda t: t["x"].rolling(3).agg(["mean", "std"]),
        "variance": lambda t: (
            t.ewm(alpha=0.3, adjust=False).var() + t.ewm(com=2, ignore_na=True).std(bias=True)
        ),
    }


@pytest.mark.parametrize("name", CASES)
def test_method(name):
    check(lambda x: CASES[name](table(x)).fillna(0).to_numpy(), X, order=1)


def test_edges_that_move_are_refused():
    with pytest.raises(AdjointError, match="edges"):
        grad(lambda x: pd.cut(x, 3, labels=False, retbins=True)[1].sum())(X)
