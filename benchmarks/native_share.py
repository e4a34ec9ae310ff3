"""The share of the hot loops in the corpus programs that run natively under `backend="numba"`.

A *loop* is a `for`, a `while`, a comprehension or a generator expression in a program's own file. It is *hot* if
one call of the program runs its first line at least `--passes` times, and something in it is differentiated. It is
*native* if every copy of it, in the primal and in the pullback, is in a kernel. A loop that was unrolled is native
if it runs inside one that is.

    python benchmarks/native_share.py [--passes N] [--run] [FOLDER]
"""

import argparse
import ast
import sys
import warnings
from collections import Counter, defaultdict
from pathlib import Path

import adjoint
from adjoint.analysis.lines import Role
from adjoint.dynamic.watching import Tally, tallying

CORPUS = Path(__file__).resolve().parent.parent / "tests" / "corpus"
sys.path.insert(0, str(CORPUS))
import run  # noqa: E402

LOOPS = (ast.For, ast.While, ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp)


def loops_in(file):
    """The lines of each loop, by its first."""
    nodes = [node for node in ast.walk(ast.parse(file.read_text())) if isinstance(node, LOOPS)]
    return {node.lineno: range(node.lineno, node.end_lineno + 1) for node in reversed(nodes)}


def trace(case, file, loops):
    """How often each loop's first line runs in plain Python, and the loops that are open around it."""
    counts, around = Counter(), defaultdict(set)

    def note(frame, event, _):
        if frame.f_code.co_filename != str(file):
            return None
        if event == "line" and (line := frame.f_lineno) in loops:
            counts[line] += 1
            while frame is not None and frame.f_code.co_filename == str(file):
                around[line].update(k for k, lines in loops.items() if frame.f_lineno in lines and k != line)
                frame = frame.f_back
        return note

    sys.settrace(note)
    try:
        run.call(getattr(case.f, "py_func", case.f), case, run.fresh(case))
    finally:
        sys.settrace(None)
    return counts, around


def compiled(case, always_run):
    """The versions that one gradient uses, and the role of each line that general code has run."""
    df, tally = adjoint.grad(case.f, case.argnums, backend="numba"), Tally()
    version = df.prepare(run.fresh(case), getattr(case, "kwargs", None) or {})[0]
    if version.reason is not None or always_run:
        with tallying(tally):
            run.call(df, case, run.fresh(case))
    return [version, *tally.versions.values()], tally.roles


def judge(case, file, passes, always_run):
    """Per hot loop: its line, and why it is not native, or None."""
    loops = loops_in(file)
    jitted = {name: x for name, x in vars(sys.modules[case.f.__module__]).items() if hasattr(x, "py_func")}
    scope = vars(sys.modules[case.f.__module__])
    scope.update({name: x.py_func for name, x in jitted.items()})
    try:
        counts, around = trace(case, file, loops)
    finally:
        scope.update(jitted)
    versions, general_roles = compiled(case, always_run)
    active, verdicts = set(), {}
    for roles in [general_roles, *(version.roles for version in versions)]:
        active.update(where.line for where, role in roles.items() if role >= Role.ACTIVE)
    for where, topic, text in (remark for version in versions for remark in version.remarks):
        if where is not None and where.file == str(file) and where.line in loops:
            if topic == "python" or (topic == "native" and "loop" in text):
                verdicts[where.line] = verdicts.get(where.line) or (text if topic == "python" else None)
    for line, lines in sorted(loops.items()):
        if counts[line] >= passes and not active.isdisjoint(lines):
            outer = [verdicts[k] for k in around[line] if k in verdicts]
            unrolled = "it is unrolled, or general" if None not in outer else None
            yield line, verdicts.get(line, unrolled)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", nargs="?", default=str(CORPUS / "programs"))
    parser.add_argument("--passes", type=int, default=20, help="the fewest that make a loop hot")
    parser.add_argument("--run", action="store_true", help="compile and run every kernel too, which is slow")
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    hot = native = 0
    for name, case, file in run.collect([options.folder]):
        for line, reason in judge(case, Path(file), options.passes, options.run):
            hot, native = hot + 1, native + (reason is None)
            if reason is not None:
                print(f"{name}, line {line}: {reason}", flush=True)
    print(f"{native} of {hot} hot loops run natively ({native / max(hot, 1):.0%})")


if __name__ == "__main__":
    main()
