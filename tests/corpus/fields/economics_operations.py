"""Econometrics, insurance and operations research, in notebook and functional styles."""

import bisect
import heapq
import itertools as it
import math
import statistics
import time
from collections import OrderedDict
from operator import attrgetter, itemgetter
from typing import NamedTuple

import numpy as np
import scipy.optimize
import scipy.stats as st
from case import Case
from scipy.special import expit, logsumexp
from tqdm import trange


def blp_gmm_objective(sigma, X, shares, draws, Z):
    delta = np.log(shares) - np.log1p(-shares.sum())
    mu = X @ (sigma[:, None] * draws)
    started = time.perf_counter()
    for _ in trange(25, disable=True):
        utility = np.insert(delta[:, None] + mu, 0, 0.0, axis=0)
        predicted = np.exp(utility - logsumexp(utility, axis=0))[1:].mean(axis=1)
        delta += np.log(shares / predicted)
    elapsed = time.perf_counter() - started
    W = np.linalg.pinv(Z.T @ Z)
    beta = np.linalg.solve(X.T @ Z @ W @ Z.T @ X, X.T @ Z @ W @ Z.T @ delta)
    xi = delta - X @ beta
    return xi @ Z @ W @ Z.T @ xi


def var_impulse_response(data, lags=2):
    T, k = data.shape
    data = (data - np.nanmean(data, 0)) / np.nanstd(data, 0)
    Y = data[lags:]
    X = np.hstack([np.ones((T - lags, 1))] + [data[lags - l : T - l] for l in range(1, lags + 1)])
    Q, R = np.linalg.qr(X)
    B = np.linalg.solve(R, Q.T @ Y)
    U = Y - X @ B
    companion = np.eye(k * lags, k=-k)
    companion[:k] = B[1:].T
    impact = np.linalg.cholesky(np.cov(U.T))
    irf = np.dstack([np.linalg.matrix_power(companion, h)[:k, :k] @ impact for h in range(5)])
    share = np.cumsum(irf**2, axis=2)
    print("residual correlation:", np.round(np.corrcoef(U.T)[0, 1], 3))
    return share[1, 0, -1] / share[1, :, -1].sum()


def consumption_savings(beta, gamma, rate):
    grid = np.linspace(0.0, 4, 10)
    income, P = np.array([0.6, 1.3]), np.array([[0.8, 0.2], [0.1, 0.9]])
    cash = (1 + rate) * grid + income[:, None]
    c = cash.copy()
    for _ in range(10):
        today = (beta * (1 + rate) * P @ np.power(c, -gamma)) ** (-1 / gamma)
        for s in range(2):
            c[s, :] = np.minimum(cash[s], np.interp(cash[s], today[s] + grid, today[s]))
    mpc = np.diff(c) / np.diff(cash)
    return mpc[:, :5].mean()


def tobit_panel(params, X, y, group):
    *beta, log_sigma, log_tau = params
    sigma, tau = np.exp([log_sigma, log_tau])
    nodes, weights = np.polynomial.hermite.hermgauss(5)
    index = np.dot(X, beta)
    total = 0
    for g in np.unique(group):
        rows = np.flatnonzero(group == g)
        m = index.take(rows)[:, None] + math.sqrt(2) * tau * nodes
        obs = y[rows, None]
        ll = np.where(obs > 0, st.norm.logpdf(obs, loc=m, scale=sigma), st.norm.logcdf(-m / sigma))
        total -= logsumexp(ll.sum(0), b=weights / np.sqrt(np.pi))
    return total


def call_centre_waiting(service_rates, arrival_rate):
    rng = np.random.default_rng(7)
    arrivals = list(it.accumulate(rng.exponential(1 / arrival_rate) for _ in range(15)))
    free = [(0.0, k) for k in range(len(service_rates))]
    heapq.heapify(free)
    waits = []
    for t in arrivals:
        ready, k = heapq.heappop(free)
        start = max(t, ready)
        heapq.heappush(free, (start + rng.standard_exponential() / service_rates[k], k))
        waits.append(start - t)
    return statistics.fmean(waits) + 0.1 * max(free)[0]


def traffic_assignment(capacity, demand):
    def shortest(cost, source, sink):
        best, queue = {source: 0.0}, [(0.0, source, ())]
        while queue:
            d, node, path = heapq.heappop(queue)
            if node == sink:
                return d, path
            for (a, b), c in cost.items():
                if a == node and d + c < best.get(b, math.inf):
                    best[b] = d + c
                    heapq.heappush(queue, (d + c, b, path + ((a, b),)))
        raise ValueError("no route")

    flow = {edge: 0 for edge in capacity}
    for n in range(1, 6):
        cost = {e: (1 + 0.13 * i) * (1 + 0.15 * (flow[e] / cap) ** 4) for i, (e, cap) in enumerate(capacity.items())}
        length, route = shortest(cost, "s", "t")
        flow |= {e: v + (demand * (e in route) - v) / n for e, v in flow.items()}
    return length + sum(flow[e] * cost[e] for e in flow.keys() & cost.keys())


class Offer(NamedTuple):
    owner: str
    price: float
    quantity: float

    @property
    def cost(self):
        return self.price * self.quantity


def merit_order_profit(offers, demands):
    stack = sorted(offers, key=attrgetter("price"))
    supplied = list(it.accumulate(map(itemgetter(2), stack)))
    ledger = OrderedDict()
    for demand in demands:
        k = bisect.bisect_left(supplied, demand)
        marginal = stack[k]._replace(quantity=demand - (supplied[k - 1] if k else 0))
        taken = sorted([*stack[:k], marginal])
        for owner, group in it.groupby(taken, key=lambda o: o.owner):
            ledger.setdefault(owner, []).extend(marginal.price * o.quantity - 0.8 * o.cost for o in group)
    profits = {owner: sum(items) for owner, items in ledger.items()}
    return sum(p * p for p in profits.values()) / sum(profits.values())


def warehouse(level, smoothing):
    stock, pipeline, forecast = level, [0.0, 0.0], 5.0
    cost = None
    while True:
        demand = yield cost
        stock += pipeline.pop(0) - demand
        forecast += smoothing * (demand - forecast)
        pipeline.append(max(level + 2 * forecast - stock - sum(pipeline), 0.0))
        cost = 0.1 * stock if stock > 0 else -2 * stock


def base_stock_cost(policy, demands):
    simulation = warehouse(**policy)
    next(simulation)
    costs = np.fromiter((simulation.send(d) for d in demands), dtype=float)
    simulation.close()
    tail = np.sort(costs)[-3:]
    return costs.mean() + 0.5 * tail.mean()


def pension_reserve(makeham, rate):
    table = np.zeros(20, dtype=[("age", int), ("q", float), ("alive", float)])
    table["age"] = np.arange(65, 85)
    a, b, c = makeham
    table["q"] = -np.expm1(-a - b * c ** (table["age"] - 65))
    table["alive"] = np.concatenate(([1], np.multiply.accumulate(1 - table["q"])[:-1]))
    reserve = 0.0
    for row in table[::-1]:
        reserve = 1 + (1 - row["q"]) * reserve / (1 + rate)
    insurance = np.sum(table["alive"] * table["q"] * (1 + rate) ** -np.arange(1.0, 21))
    return reserve + 5 * insurance


def facility_assignment(sites, customers, opening):
    from scipy.spatial.distance import cdist

    distance = cdist(sites, customers)
    rows, cols = scipy.optimize.linear_sum_assignment(distance)
    matched = distance[rows, cols].sum()
    backup = np.partition(distance, 1, axis=0)[1]
    nearest = np.take_along_axis(distance, distance.argmin(0)[None], 0).squeeze()
    crowding = np.triu(expit(1 - cdist(sites, sites, "sqeuclidean")), 1).sum()
    return matched + np.quantile(backup - nearest, 0.7) + opening * crowding


def _network(r):
    edges = [("s", "a"), ("s", "b"), ("a", "b"), ("a", "t"), ("b", "t")]
    return dict(zip(edges, r.uniform(1, 2, 5))), 3.0


def _offers(r):
    return [Offer(o, r.uniform(10, 50), r.uniform(3, 6)) for o in "abacb"], [5.0, 11.0, 14.0]


CASES = [
    Case(
        blp_gmm_objective,
        lambda r: (r.random(2), r.normal(size=(6, 2)), r.uniform(0.05, 0.1, 6), r.normal(size=(2, 8)), r.normal(size=(6, 4))),
    ),
    Case(var_impulse_response, lambda r: (r.normal(size=(20, 2)).cumsum(0),)),
    Case(consumption_savings, lambda r: (0.95, 2.0, 0.03), argnums=(0, 1, 2)),
    Case(tobit_panel, lambda r: (r.normal(size=4) / 2, r.normal(size=(12, 2)), r.normal(size=12).clip(0), np.arange(12) % 3)),
    Case(call_centre_waiting, lambda r: ([0.8, 1.1], 2.5), argnums=(0, 1)),
    Case(traffic_assignment, _network, argnums=(0, 1)),
    Case(merit_order_profit, _offers, argnums=(0, 1)),
    Case(base_stock_cost, lambda r: ({"level": 6.0, "smoothing": 0.3}, r.uniform(2, 9, 12)), argnums=(0, 1)),
    Case(pension_reserve, lambda r: ((0.002, 0.01, 1.1), 0.03), argnums=(0, 1), expect="either"),
    Case(facility_assignment, lambda r: (r.normal(size=(4, 2)), r.normal(size=(5, 2)), 0.5), argnums=(0, 1, 2)),
]
