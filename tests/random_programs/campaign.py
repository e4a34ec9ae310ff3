"""Runs many random programs: python campaign.py first_order 20000

Each program that is checked adds a line to the log, so a run can be stopped, resumed or shared between
processes. Each that fails is written beside the log, and `--shrink FILE` then makes it small.
"""

import argparse
import ast
import gc
import hashlib
import os
import random
import re
import tempfile
import traceback
import warnings
from pathlib import Path

import checks
import hypothesis
from generator import Case, cases, written

BATCH = 100


def explore(check, writer, count, seed, shrink=True):
    """Checks at most `count` programs.

    Hypothesis follows each new program with near copies, which keep its seed. Those are skipped, until a
    failure starts the shrinking.
    """
    seeds, failures = set(), []

    @hypothesis.seed(seed)
    @hypothesis.settings(
        max_examples=6 * count,
        database=None,
        deadline=None,
        phases=[hypothesis.Phase.generate, *([hypothesis.Phase.shrink] if shrink else [])],
        report_multiple_bugs=False,
        suppress_health_check=list(hypothesis.HealthCheck),
    )
    @hypothesis.given(cases(writer))
    def run(case):
        if failures or (case.seed not in seeds and len(seeds) < count):
            seeds.add(case.seed)
            failures.append(case)
            check(case)
            failures.pop()

    run()


def logged(log):
    return {line.split()[0] for line in log.read_text().splitlines()} if log.exists() else set()


def run_batch(check, seed, log):
    seen = logged(log)

    def record(case):
        name = hashlib.sha1(case.program.encode()).hexdigest()[:12]
        if name in seen:
            return
        seen.add(name)
        try:
            outcome = check(case)
        except Exception:
            outcome = "failed"
            report = (case.program, case.seed, check.__name__)
            log.with_name(f"{name}.txt").write_text(f"{report!r}\n\n{case.program}\n{traceback.format_exc()}")
            print(name, "failed", flush=True)
        if outcome:  # a program that overflows at every point does not count
            with log.open("a") as lines:
                print(name, outcome, case.program.count("\n"), file=lines)

    draw = random.Random(seed).randrange
    for _ in range(BATCH):
        record(written(checks.writer_for(check), draw))
        gc.collect()
        gc.freeze()  # or each full collection would walk all that was ever compiled


def failure_of(check, case):
    try:
        check(case)
    except Exception as error:
        return type(error), traceback.extract_tb(error.__traceback__)[-1].name


def shrunk(report):
    """Deletes statements, or just their headers, for as long as the same failure remains."""
    program, seed, name = ast.literal_eval(report.read_text().splitlines()[0])
    check, lines = getattr(checks, name), program.splitlines(keepends=True)
    if (failure := failure_of(check, Case(program, seed))) is None:
        return "It passes now."
    for k in reversed(range(1, len(lines) - 1)):
        if re.search(r"t\d (\+= 1|> k)", lines[k - 1] * ("break" in lines[k]) + lines[k]):
            continue  # a `while` loop would never end
        depths = [len(line) - len(line.lstrip()) for line in lines]
        end = next(j for j in range(k + 1, len(lines)) if depths[j] <= depths[k])
        for kept in [[]] if end == k + 1 else [[], [line[4:] for line in lines[k + 1 : end]]]:
            if failure_of(check, Case("".join(less := lines[:k] + kept + lines[end:]), seed)) == failure:
                lines = less
                break
    return repr(Case("".join(lines), seed))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("check", nargs="?", default="first_order", help="a function in checks.py")
    parser.add_argument("count", nargs="?", type=int, default=1000, help="how many different programs")
    parser.add_argument("--seed", type=int, default=1, help="of the first batch")
    parser.add_argument("--batches", type=int, default=10**6, help="stop after this many")
    parser.add_argument("--folder", type=Path, default=Path("build/random"))
    parser.add_argument("--shrink", type=Path, metavar="FILE")
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    with tempfile.TemporaryDirectory() as kernels:
        os.environ.update(ADJOINT_STRICT="1", ADJOINT_CACHE_DIR=kernels)
        if options.shrink:
            return print(shrunk(options.shrink))
        options.folder.mkdir(parents=True, exist_ok=True)
        log = options.folder / f"{options.check}.log"
        for seed in range(options.seed, options.seed + options.batches):
            if len(logged(log)) < options.count:
                run_batch(getattr(checks, options.check), seed, log)
            else:
                break
    failures = log.read_text().count("failed")
    print(f"{len(logged(log))} programs, {failures} failures")
    return bool(failures)


if __name__ == "__main__":
    raise SystemExit(main())
