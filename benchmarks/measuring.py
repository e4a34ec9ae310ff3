"""Timers, a memory gauge and a table printer, for the benchmarks that report ratios against a target."""

import gc
import time
import tracemalloc


def best_time(call, seconds=0.5):
    """The least time of one call, after a first one that is not counted."""
    call()
    best, end = float("inf"), time.perf_counter() + seconds
    while (start := time.perf_counter()) < end:
        call()
        best = min(best, time.perf_counter() - start)
    return best


def peak_bytes(call):
    """The most that one call holds at once, as tracemalloc sees it. NumPy reports its arrays there."""
    gc.collect()
    tracemalloc.start()
    try:
        call()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def table(*header):
    """Starts a Markdown table. Returns a function that prints a row."""

    def row(*cells):
        texts = (f"{cell:.3g}" if isinstance(cell, float) and cell < 100 else cell for cell in cells)
        print(
            "| " + " | ".join(f"{x:,.0f}" if isinstance(x, float) else str(x) for x in texts) + " |",
            flush=True,
        )

    print()
    row(*header)
    row(*["---"] * len(header))
    return row
