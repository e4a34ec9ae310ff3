"""What each command does. Each returns the text for standard output."""

from __future__ import annotations

import contextlib
import inspect
import shlex
import sys
from argparse import Namespace
from collections.abc import Callable, Iterator

from adjoint.analysis.profile import Profile
from adjoint.api import explanation
from adjoint.api.checking import check_grads
from adjoint.api.gradients import Gradient
from adjoint.api.inspection import source
from adjoint.api.jacobians import Jacobian
from adjoint.cli import targets
from adjoint.diagnostics.views import assumed_version, text_of
from adjoint.driver import switches, versions
from adjoint.driver.compiler import compile_call
from adjoint.driver.passes import GENERAL, SPECIALISED
from adjoint.dynamic import compiling as general_route
from adjoint.errors import AdjointError, Refusal, UsageError
from adjoint.export import files
from adjoint.export.compiling import MATRICES, Example, Job, compile_job, matrix_like
from adjoint.export.module import export as exported_module
from adjoint.frontend.callees import Request, argument_names, name_of
from adjoint.ops.catalogue import catalogue


class Failed(AdjointError):
    """A check has found a fault."""


def _gradient(target: targets.Target, options: Namespace) -> Gradient:
    """A target that is a derivative already stands for itself, unless another derivative of it is asked for."""
    f, wrt = target.value, options.wrt and (options.wrt[0] if len(options.wrt) == 1 else options.wrt)
    mode = getattr(options, "mode", None)
    if not isinstance(f, (Gradient, Jacobian)) or wrt or mode not in (None, f.suffix):
        return Gradient(f, 0, wrt, False, options.backend, with_value=False)
    argnums, wrt = f.given["argnums"], f.given["wrt"]
    has_aux, backend = f.given.get("has_aux", False), options.backend or f.given["backend"]
    parallel = None if backend == "numpy" else f.given["parallel"]
    return Gradient(f.function, argnums, wrt, has_aux, backend, getattr(f, "with_value", False), parallel)


def _load(options: Namespace) -> tuple[targets.Target, Gradient, Example | None]:
    target = targets.load(options.target)
    df = _gradient(target, options)
    if getattr(options, "mode", None) is None:
        options.mode = target.value.suffix if isinstance(target.value, Jacobian) else "grad"
    return target, df, None if options.example is None else target.example(options.example)


def dump(options: Namespace) -> str:
    if options.after is None:
        return _module_text(options, *_load(options))
    after, loaded = switches.passes_named(",".join(options.after), "--after"), _load(options)
    versions.forget()  # importing the target may have compiled it already
    general_route.forget()
    with switches.collecting_dumps(after) as texts:
        try:
            _module_text(options, *loaded)
        except Exception:
            sys.stderr.writelines(texts)  # they show how it came to the fault
            raise
    if not texts:
        asked = " ".join(options.after)
        raise Failed(
            f"--after {asked}: no such pass ran for this derivative. `--after all` shows those that did"
        )
    return "".join(texts)


def _module_text(options: Namespace, target: targets.Target, df: Gradient, example: Example | None) -> str:
    args, kwargs = example or ((), {})
    if options.mode in MATRICES and example is None:  # it needs ranks, and export knows how to guess them
        with contextlib.suppress(Refusal):
            return compile_job(Job(target.module, target.dotted, df, options.mode, None)).version.text
    if options.mode == "grad" or options.mode in MATRICES:
        return source(df if options.mode == "grad" else matrix_like(df, options.mode), *args, **kwargs)

    def request_for(count: int, keywords: tuple[str, ...]) -> Request:
        return Request(options.mode, df.selection.targets(count, keywords))

    if example is None:
        version = assumed_version(df.function, df.selection, request_for, df.settings)
    else:
        args, kwargs = df.completed(args, kwargs)
        version = compile_call(
            df.function, args, kwargs, request_for(len(args), tuple(kwargs)), df.settings, profile=Profile()
        )
    return text_of(df.function, version)


@contextlib.contextmanager
def _running(options: Namespace) -> Iterator[None]:
    """The user's own exception is a short message too."""
    try:
        yield
    except AdjointError:
        raise
    except (Exception, SystemExit) as error:
        raise Failed(f"{options.target} raised {targets.summary(error)}") from None


def check(options: Namespace) -> str:
    target, df, example = _load(options)
    assert example is not None
    f, argnums, (args, kwargs) = df.function, None, example
    if options.wrt or isinstance(target.value, (Gradient, Jacobian)):
        bound = inspect.signature(f).bind(*args, **kwargs)
        bound.apply_defaults()
        args, kwargs = bound.args, bound.kwargs
        chosen = df.selection.targets(len(args), tuple(kwargs))
        names = [name for name in chosen if isinstance(name, str)]
        argnums = [k if isinstance(k, int) else len(args) + names.index(k) for k in chosen]
        f = _by_position(f, len(args), names) if names else f
        args = (*args, *map(kwargs.pop, names))
    with _running(options):
        report = check_grads(
            f, args, options.order, argnums=argnums, backend=df.settings.backend, kwargs=kwargs
        )
    return f"{report!r}\n"


def _by_position(f: Callable[..., object], count: int, names: list[str]) -> Callable[..., object]:
    """Takes these keyword-only arguments after the positional ones."""

    def call(*args: object, **kwargs: object) -> object:
        return f(*args[:count], **dict(zip(names, args[count:])), **kwargs)

    kind = inspect.Parameter.POSITIONAL_ONLY
    parameters = [inspect.Parameter(name, kind) for name in [*argument_names(f, count), *names]]
    call.__name__ = name_of(f)
    call.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    return call


def explain(options: Namespace) -> str:
    _, df, example = _load(options)
    args, kwargs = example or ((), {})
    shown = matrix_like(df, options.mode) if options.mode in MATRICES else df
    with _running(options):
        return f"{explanation.explain(shown, *args, **kwargs)!r}\n"


def _spelt(options: Namespace) -> str:
    """The options that decide what is exported, in a fixed order."""
    words = [word for name in options.wrt or () for word in ("--wrt", name)]
    words += ["--mode", options.mode] * (options.mode != "grad")
    words += ["--backend", options.backend] * (options.backend is not None)
    return shlex.join(words + ["--example", options.example] * (options.example is not None))


def export(options: Namespace) -> str:
    if options.output is None:
        if options.check:
            raise UsageError("--check needs a file to compare with")
        path = present = None
    else:
        path = options.output.absolute()  # importing the target may change the working directory
        present = files.present_text(path)
    target, df, example = _load(options)
    job = Job(target.module, target.dotted, df, options.mode, example, _spelt(options))
    exported = exported_module(job)
    if path is None:
        return exported.text
    if not options.check:
        files.write(path, exported.text)
        needs = f"; it imports {', '.join(exported.needed)}" if exported.needed else ""
        print(f"{options.output} defines {' and '.join(exported.functions)}{needs}", file=sys.stderr)
        sys.stderr.writelines(f"{note}\n" for note in exported.notes)
    elif present != exported.text:
        state = "does not exist" if present is None else "is out of date"
        raise Failed(f"{options.output} {state}: run the same command without --check")
    return ""


def passes(options: Namespace) -> str:
    lines = []
    for title, steps in (("Specialised code:", SPECIALISED), ("The general translation:", GENERAL)):
        lines.append(title)
        for step in steps:
            when = step.when.__name__.replace("_", " ") if step.when else ""
            file = f"{step.function.__module__.removeprefix('adjoint.').replace('.', '/')}.py"
            need = "optional" if step.optional else "required"
            lines.append(f"  {step.name:<25} {need}  {file:<38} {when}".rstrip())
    return "".join(f"{line}\n" for line in lines)


def rules(options: Namespace) -> str:
    word, known = options.word.lower(), catalogue()
    word = f"numpy.{word[3:]}" if word.startswith("np.") else word
    found = [f"{name:<48} {category}\n" for name, category in known.items() if word in name.lower()]
    if not found:
        hint = targets.suggestion(word.rpartition(".")[2], {name.rpartition(".")[2] for name in known})
        print(f"no function with a rule has {options.word!r} in its name{hint}", file=sys.stderr)
    return "".join(found)
