"""What a gradient costs through other people's packages, with no options.

Each case runs in a process of its own, with an empty disk cache. Times are CPU times. Exit status 1 means that
a case was wrong, was refused, crashed or ran out of time.
"""

import argparse
import importlib
import inspect
import math
import multiprocessing
import os
import pkgutil
import statistics
import sys
import tempfile
import threading
import time
import warnings
from dataclasses import dataclass

import cases
import numpy as np
from differences import disagreement

import adjoint

EARLY_CALLS = 4  # adjoint may compile again after its first call
OUT_OF_TIME = 124


@dataclass
class Result:
    """What a case did not get as far as measuring is infinite, so that it counts against the summary."""

    plain: float = math.inf
    ratio: float = math.inf
    first: float = math.inf
    slowest: float = math.inf
    route: str = ""
    failure: str = ""


def collect():
    for field in pkgutil.iter_modules(cases.__path__):
        module = importlib.import_module(f"cases.{field.name}")
        for name, case in vars(module).items():
            if inspect.isfunction(case) and not name.startswith("_"):
                yield f"{field.name}.{name}", case


def once(f, x):
    x = x.copy()
    start = time.process_time()
    f(x)
    return time.process_time() - start


def best(f, x, seconds):
    times = [once(f, x)]
    while sum(times) < seconds:
        times.append(once(f, x))
    return min(times)


def place(where):
    return f" ({os.path.basename(where.file)}:{where.line})" if where else ""


def route(derivative):
    reason = derivative.latest.reason
    return "specialised" if reason is None else f"general: {reason.reason}{place(reason.where)}"


def measure(case, check):
    """Yields the result as it grows, so that a case that is stopped keeps what it has measured."""
    f, x = case()
    x = np.array(x, float)
    once(f, x)
    yield (result := Result(plain=best(f, x, 0.03)))
    derivative = adjoint.value_and_grad(f)
    early = []
    for _ in range(EARLY_CALLS):
        early.append(once(derivative, x))
        result.first, result.route = early[0], route(derivative)
        yield result
    result.slowest = max(early)
    yield result
    gradient = best(derivative, x, 0.2)
    result.plain = min(result.plain, best(f, x, 0.03))
    result.ratio = gradient / result.plain
    yield result
    if check and (how := disagreement(f, x, *derivative(x.copy()))):
        result.failure = f"WRONG: {how}"
        yield result


def stop_after(seconds):
    """Polls, because a CPU timer of the system's would make `process_time` as coarse as the scheduler's tick."""
    while time.process_time() < seconds:
        time.sleep(0.5)
    os._exit(OUT_OF_TIME)


def work(case, options, cache, pipe):
    os.environ["ADJOINT_CACHE_DIR"] = cache
    warnings.simplefilter("ignore")
    threading.Thread(target=stop_after, args=(options.timeout,), daemon=True).start()
    result = Result()
    try:
        for result in measure(case, options.check):
            pipe.send(result)
    except Exception as error:
        kind = "refused" if isinstance(error, adjoint.AdjointError) else f"CRASHED: {type(error).__name__}"
        result.failure = f"{kind}: " + str(error).partition("\n")[0]
        pipe.send(result)


def isolated(case, options):
    context = multiprocessing.get_context("fork")
    receiver, sender = context.Pipe(duplex=False)
    result = Result()
    with tempfile.TemporaryDirectory() as cache, receiver:
        process = context.Process(target=work, args=(case, options, cache, sender))
        process.start()
        sender.close()
        try:
            while True:
                result = receiver.recv()
        except EOFError:
            process.join()
    if process.exitcode == OUT_OF_TIME:
        result.failure = f"out of time after {options.timeout:g} s"
    elif process.exitcode:
        result.failure = f"CRASHED: exit status {process.exitcode}"
    return result


def row(name, result):
    figures = [(1e3 * result.plain, 2), (result.ratio, 1), (result.first, 1), (result.slowest, 1)]
    cells = "".join(f"{x:11.{digits}f}" if x < math.inf else f"{'-':>11}" for x, digits in figures)
    return f"{name:46}{cells}  {'; '.join(filter(None, [result.failure, result.route]))}"


def worst(times):
    measured = [t for t in times if t < math.inf]
    missing = len(times) - len(measured)
    return f"worst {max(measured, default=math.inf):.1f} s" + f" ({missing} unfinished)" * bool(missing)


def summary(results):
    ratios, firsts = [r.ratio for r in results], [r.first for r in results]
    return (
        f"{len(results)} cases, {sum(r.route == 'specialised' for r in results)} specialised, "
        f"{sum(bool(r.failure) for r in results)} failed\n"
        f"gradient: median {statistics.median(ratios):.1f} x f, {sum(r > 15 for r in ratios)} over 15\n"
        f"first call: median {statistics.median(firsts):.1f} s, {worst(firsts)}, "
        f"{sum(t > 10 for t in firsts)} over 10 s\n"
        f"slowest of the first {EARLY_CALLS} calls: {worst([r.slowest for r in results])}"
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "-k", action="append", metavar="WORD", help="only the cases with one of these words in their names"
    )
    parser.add_argument("--no-check", dest="check", action="store_false", help="skip the finite differences")
    parser.add_argument("--timeout", type=float, default=40, help="CPU seconds for each case")
    options = parser.parse_args()
    chosen = [(name, case) for name, case in collect() if any(word in name for word in options.k or [""])]
    if not chosen:
        parser.error("no case matches")
    print(f"{'':46}{'f, ms':>11}{'x f':>11}{'first, s':>11}{'slowest, s':>11}  route", flush=True)
    results = []
    for name, case in chosen:
        results.append(isolated(case, options))
        print(row(name, results[-1]), flush=True)
    print(f"\n{summary(results)}")
    return int(any(result.failure for result in results))


if __name__ == "__main__":
    sys.exit(main())
