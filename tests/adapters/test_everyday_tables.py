"""Windows, groups, statistics and rearrangements of differentiated tables."""

import copy
import os

import numpy as np
import pytest
from checking import check

from adjoint import AdjointError, grad

pd = pytest.importorskip("pandas")
pytestmark = pytest.mark.filterwarnings("ignore:The inplace keyword")
X = np.random.default_rng(0).normal(size=8)
DAYS = pd.DatetimeIndex([f"2020-01-{day}" for day in (1, 2, 3, 5, 6, 12, 13, 14)])
KEYS = [*"abacbaab"]
GAPS = np.array([1, 1, np.nan, 1, 1, 1, np.nan, 1])


def changed(table):
    table.insert(0, "w", table["x"] * 2)
    table.fillna(table["x"].iloc[0], inplace=True)
    table.sort_values("x", inplace=True)
    table.rename(columns={"x": "z"}, inplace=True)
    return table.pop("y") * table["w"] + table["z"]


USUAL = {
    "rolling": lambda t: t.rolling(3, min_periods=2, center=True).std(),
    "ewm": lambda t: t["y"].ewm(span=3 + t["x"].iloc[0] ** 2).mean(),
    "resample": lambda t: t.resample("3D").mean(),
    "groups": lambda t: t.assign(key=KEYS).groupby("key").max(),
    "filter": lambda t: t.filter(["y"]).interpolate("time"),
    "in place": changed,
}
WIDER = {
    "rolling in time": lambda t: t.rolling("3D")["y"].sum(),
    "rolling median": lambda t: t["x"].rolling(3, step=2).agg("median"),
    "expanding": lambda t: t.expanding(2).mean() + t.expanding().var(ddof=0),
    "ewm unadjusted": lambda t: (
        t.ewm(alpha=0.3, adjust=False).mean() + t.ewm(halflife=2, ignore_na=True).mean()
    ),
    "resample ends": lambda t: t.resample("3D").first() * t.resample("3D").last(),
    "resample sum": lambda t: t["y"].resample("3D").sum(),
    "transform": lambda t: t["y"].groupby(KEYS).transform("std") + t["x"].groupby(KEYS).transform("mean"),
    "group keys": lambda t: t.assign(key=KEYS).groupby("key", as_index=False).sum()["y"],
    "each group": lambda t: pd.Series([(part["x"] ** 2).sum() for _, part in t.groupby(KEYS)]),
    "group function": lambda t: t.groupby(KEYS).apply(lambda part: (part**2).sum() * len(part.name)),
    "group transform": lambda t: (
        t["y"].groupby(KEYS).transform(lambda s: s / s.sum()) + t["x"].groupby(KEYS).diff()
    ),
    "group reduction": lambda t: t.assign(key=KEYS).groupby("key").aggregate(np.median),
    "group list": lambda t: t["y"].groupby(KEYS).agg(["mean", "count", "max", "quantile"]),
    "window function": lambda t: t["y"].rolling(3, 2).apply(lambda w: np.nansum(w**2), raw=True),
    "pivot": lambda t: t.assign(key=KEYS, side=[*"lr"] * 4).pivot_table("y", "key", "side"),
    "moments": lambda t: t.agg(["skew", "kurt"]) + t["y"].agg(["mean", "max"]).sum(),
    "infinities": lambda t: (t + np.where(np.isnan(GAPS), np.inf, 0)[:, None]).replace(np.inf, 1.0),
    "constant data": lambda t: pd.Series(X).ewm(alpha=t["x"].iloc[0] ** 2 + 0.1).mean(),
    "by label": lambda t: (
        t.groupby(KEYS).agg({"x": "sum", "y": "max"}) * t.groupby(KEYS).agg(x=("y", "mean"))
    ),
    "one group": lambda t: t.groupby(KEYS).get_group("a").describe() * t["x"].autocorr(),
    "finer": lambda t: t.resample("12h").ffill() * t.resample("12h").interpolate(),
    "each column": lambda t: t.apply(lambda c: c / c.sum()) + t.map(np.sin) + t.apply(lambda c: c.max()),
    "constant windows": lambda t: pd.Series(X).rolling(3).apply(lambda w: np.sum(w * t["x"].iloc[0]) ** 2),
    "extremes": lambda t: t.cummax() * t.cummin() + t["x"].nlargest(2).sum(),
    "quantile": lambda t: t.quantile([0.3, 0.6]) + t.sem() + t.agg("mean"),
    "covariance": lambda t: t.dropna().cov() + t.dropna().corr() + t["x"].corr(t["y"]),
    "rows": lambda t: pd.Series(
        [row.x * other["x"] for row, (_, other) in zip(t.itertuples(), t.iterrows())]
    ),
    "dicts": lambda t: pd.DataFrame.from_dict(t.to_dict("list")) * pd.DataFrame(t.to_dict("records")),
    "moves": lambda t: copy.deepcopy(t).tz_localize("UTC").add_prefix("a").melt()["value"].replace(np.inf, 0),
}
CASES = USUAL | WIDER if os.environ.get("ADJOINT_ALL_TESTS") else USUAL


def table(x):
    return pd.DataFrame({"x": x, "y": np.sin(x) * GAPS}, DAYS)


@pytest.mark.parametrize("name", CASES)
def test_method(name):
    check(lambda x: CASES[name](table(x)).fillna(0).to_numpy(), X, order=1)


def in_two_blocks(x):
    t = pd.DataFrame({"x": x}, DAYS)
    t["y"] = 2 * x
    return t


def out_of_order(x):
    return pd.DataFrame({"x": x, "day": DAYS[[3, 0, 6, 1, 7, 2, 5, 4]]}).groupby(
        pd.Grouper(key="day", freq="5D")
    )


PAIRS = pd.MultiIndex.from_product([[1, 0], [0, 1, 2, 3]])
AT_EQUAL_VALUES = {
    "resampled copy": lambda x: in_two_blocks(x).resample("3D").sum(),
    "resampled column": lambda x: in_two_blocks(x).resample("3D")["y"].sum(),
    "sorted copy": lambda x: out_of_order(x)["x"].sum(),
    "round": lambda x: in_two_blocks(x + 0.2).round({"x": 0}),
    "level": lambda x: pd.Series(x, PAIRS).add(pd.Series(x[:4], [2, 0, 1, 3]), level=1),
    "matmul": lambda x: np.matmul(pd.Series(x)[::-1], pd.Series(X)),
    "clip": lambda x: np.clip(pd.Series(x), pd.Series(x + 1)[::-1], 2),
    "infinity": lambda x: pd.Series(x + np.where(X > 1, np.inf, 0)).rolling(2, 1).apply(np.nansum, raw=True),
    "built-ins": lambda x: [*zip(pd.Series(x), pd.Series(x + 1)), (sum(pd.Series(x)), max(pd.Series(x + X)))],
}


@pytest.mark.parametrize("name", AT_EQUAL_VALUES)
def test_at_zero_where_no_value_would_show_a_mistake(name):
    check(lambda x: np.array(AT_EQUAL_VALUES[name](x)), np.zeros(8), order=1)


@pytest.mark.parametrize(
    "f",
    [
        lambda t: t.rolling(3).corr(t),
        lambda t: t.ewm(span=3).cov(t),
        lambda t: t.iloc[::-1].resample("3D").sum(),
        lambda t: t.interpolate("quadratic"),
        lambda t: t.replace(X[0], 0.0),
    ],
)
def test_what_has_no_rule_is_refused(f):
    with pytest.raises(AdjointError, match="of pandas"):
        grad(lambda x: f(table(x)).sum().sum())(X)


def test_an_accessor_that_a_package_registers(monkeypatch):
    class Stress:
        def __init__(self, frame):
            self._frame = frame

        def ratio(self):
            return self._frame["a"] ** 2 / self._frame["b"]

    monkeypatch.setattr(pd.DataFrame, "_accessors", {*pd.DataFrame._accessors})
    pd.api.extensions.register_dataframe_accessor("stress")(Stress)
    try:
        check(lambda x: pd.DataFrame({"a": x[:4], "b": x[4:]}).stress.ratio().to_numpy(), X, order=1)
    finally:
        del pd.DataFrame.stress
