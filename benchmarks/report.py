"""Prints the Markdown tables of docs/performance.md from the JSON of a run, and can draw its chart."""

import argparse
import json

LABELS = {
    "f": "f alone",
    "adjoint": "adjoint",
    "adjoint-numpy": "adjoint, NumPy",
    "adjoint-numba": "adjoint, Numba",
    "jax": "JAX",
    "torch": "PyTorch",
    "autograd": "autograd",
}
# Okabe and Ito's colours, which stay apart for colour-blind readers. The markers differ too.
STYLES = {
    "adjoint": ("#0072B2", "o"),
    "adjoint-numpy": ("#56B4E9", "s"),
    "jax": ("#D55E00", "D"),
    "torch": ("#CC79A7", "v"),
    "autograd": ("#E69F00", "^"),
}


def figure(value):
    return value if isinstance(value, str) else f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def entry(cell, key, unit):
    return figure(cell[key] / unit) if key in cell else "failed" if "failed" in cell else "not run"


def table(heading, columns, rows):
    lines = [columns, ["---", *["---:"] * (len(columns) - 1)], *rows]
    return "\n".join([heading, "", *("| " + " | ".join(line) + " |" for line in lines), ""])


def tables(run):
    workloads = run["workloads"]
    names = [name for name in LABELS if name in next(iter(workloads.values()))]
    parts = []
    for heading, key, unit, shown in [
        ("Value and gradient, best time in milliseconds:", "time", 1e-3, names),
        ("First call, in seconds:", "first", 1, names[1:]),
        ("Seconds of calls until the default is native:", "warm", 1, {"adjoint"}.intersection(names)),
    ]:
        rows = [[f"`{w}`", *(entry(row[n], key, unit) for n in shown)] for w, row in workloads.items()]
        parts.append(table(heading, ["Workload", *(LABELS[n] for n in shown)], rows))
    rows = [
        [f"{LABELS[name]}: {group}", *(figure(means[other]) for other in names if other in means)]
        for name in names[1:]
        if name.startswith("adjoint")
        for group, everyone in run["speedups"].items()
        for means in [everyone[name]]
    ]
    others = [LABELS[name] for name in names if not name.startswith("adjoint")]
    parts.append(table("Times faster than, in geometric mean:", ["Back end and group", *others], rows))
    return "\n".join(parts)


def draw(run, path):
    """One row for each workload, with each contender's time as a multiple of f's."""
    import matplotlib
    from matplotlib.figure import Figure

    matplotlib.rcParams.update({"svg.hashsalt": "adjoint", "svg.fonttype": "none", "font.size": 10})
    workloads, groups = run["workloads"], run["groups"]
    chart = Figure(figsize=(8.5, 1.4 + 0.3 * len(workloads)), layout="constrained")
    heights = [len(members) + 0.4 for members in groups.values()]
    panels = chart.subplots(len(groups), sharex=True, height_ratios=heights, squeeze=False)[:, 0]
    handles = {}
    for axes, (group, members) in zip(panels, groups.items()):
        for name, (colour, marker) in STYLES.items():
            timed = {k: workloads[w] for k, w in enumerate(members) if "time" in workloads[w].get(name, ())}
            if ratios := [row[name]["time"] / row["f"]["time"] for row in timed.values()]:
                layer = 4 if name.startswith("adjoint") else 3
                (handles[name],) = axes.plot(
                    ratios, list(timed), marker, color=colour, mec="white", ms=8, zorder=layer
                )
        axes.axvline(1, color="0.4", linewidth=1)
        axes.set(
            xscale="log", ylim=(len(members) - 0.3, -0.7), yticks=range(len(members)), yticklabels=members
        )
        axes.set_title(group, loc="left", fontsize=10, fontweight="bold")
        axes.grid(color="0.9")
        axes.tick_params(which="both", length=0)
        axes.spines[:].set_visible(False)
    panels[-1].xaxis.set_major_formatter(lambda ratio, _: f"{ratio:g}")
    panels[-1].set_xlabel(
        "time for the value and gradient, as a multiple of the time for f alone (less is better)"
    )
    labels = [LABELS[name] for name in handles]
    chart.legend(handles.values(), labels, loc="outside upper center", ncols=len(handles), frameon=False)
    chart.savefig(path, metadata={"Date": None} if path.endswith(".svg") else None)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("json", help="what `run.py --json` wrote")
    parser.add_argument(
        "--chart", metavar="FILE", help="draw the chart here instead, as docs/performance.svg"
    )
    options = parser.parse_args()
    with open(options.json) as file:
        run = json.load(file)
    if options.chart:
        draw(run, options.chart)
    else:
        print(tables(run))


if __name__ == "__main__":
    main()
