"""Fits a logistic regression whose data stay in shards on a Dask cluster, and survives a worker's restart."""

import numpy as np
from distributed import Client, LocalCluster
from scipy.optimize import minimize
from scipy.special import expit

import adjoint

TRUTH = np.array([1.0, -2.0, 0.5])
SHARDS = 8


def load_shard(number):
    """Stands for reading a file. Dask calls it again for a shard that a worker has taken with it."""
    rng = np.random.default_rng(number)
    features = rng.normal(size=(5000, len(TRUTH)))
    return features, rng.random(len(features)) < expit(features @ TRUTH)


def negative_log_likelihood(weights, shard):
    features, outcomes = shard
    scores = features @ weights
    return np.sum(np.logaddexp(0, scores) - outcomes * scores)


on_one_shard = adjoint.value_and_grad(negative_log_likelihood)  # each worker compiles it on its first call


def fit(evaluate, callback=None):
    """`evaluate(weights)` gives the value and the gradient on each shard."""

    def total(weights):
        values, gradients = zip(*evaluate(weights))
        return sum(values), sum(gradients)

    return minimize(total, np.zeros(len(TRUTH)), method="L-BFGS-B", jac=True, callback=callback).x


def fit_on_cluster(client):
    shards, steps = client.map(load_shard, range(SHARDS)), []

    def restart_a_worker_midway(weights):
        steps.append(weights)
        if len(steps) == 3:
            worker = client.who_has(shards[0])[shards[0].key][0]
            print("restarting a worker:", *client.restart_workers([worker]).values())

    def evaluate(weights):
        return client.gather([client.submit(on_one_shard, weights, shard) for shard in shards])

    return fit(evaluate, restart_a_worker_midway)


def main():
    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "threads_per_worker": 2}
    with LocalCluster(n_workers=2, **options) as cluster, Client(cluster) as client:
        on_cluster = fit_on_cluster(client)
    shards = [load_shard(number) for number in range(SHARDS)]
    alone = fit(lambda weights: [on_one_shard(weights, shard) for shard in shards])
    print(f"on the cluster {on_cluster}\nin one process {alone}\ntruth          {TRUTH}")
    return on_cluster, alone


if __name__ == "__main__":
    main()
