"""HTML for notebooks.

It has no script, which notebooks may strip, and no colour of its own for text or background: each is mixed
with the text colour around it, so one style suits every theme.
"""

from __future__ import annotations

import html
import os
from collections.abc import Iterable, Mapping, Sequence

from adjoint.errors import PACKAGE_FOLDER, Listing, Position, cell_of
from adjoint.frontend.callees import is_installed

HUES = {
    "Keyword": "#a545e8",
    "Operator.Word": "#a545e8",
    "Name.Function": "#1f7fe8",
    "Name.Decorator": "#1f7fe8",
    "Name.Builtin": "#0f9a9a",
    "Literal.String": "#24a046",
    "Literal.Number": "#d96f0f",
    "Comment": "#808080",
}
STYLE = """
.adjoint {font-size: 13px; line-height: 1.45; --rule: rgba(128, 128, 128, .35);
  --dim: color-mix(in srgb, gray 65%, currentColor)}
.adjoint.adjoint pre {font: inherit;
  font-family: var(--jp-code-font-family, ui-monospace), monospace;
  color: inherit; background: none; border: 0; margin: 0; padding: 0; white-space: pre}
.adjoint.adjoint .adjoint-lines {overflow-x: auto; padding: 4px 0; display: grid;
  scrollbar-color: var(--rule) transparent}
.adjoint p {margin: 4px 0}
.adjoint-panes {display: flex; flex-wrap: wrap; gap: 12px; align-items: stretch}
.adjoint-pane {flex: 1 1 22em; min-width: 0; border: 1px solid var(--rule); border-radius: 4px}
.adjoint-pane + .adjoint-pane {flex-grow: 2}
.adjoint-stuck {position: sticky; top: 0}
.adjoint-head {padding: 3px 8px; font-weight: 600; background: rgba(128, 128, 128, .13); overflow-wrap: anywhere}
.adjoint-line {display: block; min-height: 1.45em; padding-right: 8px; outline: none}
.adjoint-line::before {content: attr(data-line); display: inline-block; width: 4ch; margin-right: 1.5ch;
  text-align: right; color: var(--dim)}
.adjoint-line[tabindex] {cursor: pointer}
.adjoint.adjoint table {border-collapse: collapse; table-layout: auto; font-size: inherit; color: inherit;
  margin: 6px 0}
.adjoint.adjoint.adjoint tr {background: none}
.adjoint.adjoint td, .adjoint.adjoint th {padding: 1px 10px; text-align: left; vertical-align: top;
  border: 0; max-width: none}
.adjoint.adjoint thead th {border-bottom: 1px solid var(--rule)}
.adjoint.adjoint .adjoint-number {text-align: right; white-space: nowrap}
.adjoint.adjoint.adjoint .adjoint-active {background: rgba(31, 127, 232, .13)}
.adjoint-dim {color: var(--dim)}
""" + "".join(
    f".adjoint-t{k} {{color: color-mix(in srgb, {hue} 65%, currentColor)}}\n"
    for k, hue in enumerate(HUES.values())
)
LINK = (
    ".adjoint:has(.adjoint-k{0}:focus) .adjoint-k{0}, .adjoint:has(.adjoint-k{0}:hover) .adjoint-k{0} "
    "{{background: rgba(240, 180, 0, .22)}}\n"
)


def listings(first: Sequence[Listing], positions: Iterable[Position]) -> list[Listing]:
    """The user's definitions that these lines are in. One that is inside another is left out."""
    every = [*first, *(step.listing for where in positions for step in where.chain() if step.listing)]
    distinct = dict.fromkeys({id(listing): listing for listing in every}.values())
    found = [listing for listing in distinct if not listing.file.startswith(PACKAGE_FOLDER)]
    if found and not is_installed(found[0].file):
        found = [listing for listing in found if not is_installed(listing.file)]

    def holds(outer: Listing, inner: Listing) -> bool:
        start = inner.first - outer.first
        return (
            outer.file == inner.file and start >= 0 and outer.lines[start:][: len(inner.lines)] == inner.lines
        )

    kept: list[Listing] = []
    for listing in sorted(found, key=lambda listing: -len(listing.lines)):
        if not any(holds(outer, listing) for outer in kept):
            kept.append(listing)
    return sorted(kept, key=found.index)


def dedented(listing: Listing) -> list[str]:
    margin = listing.lines[0][: len(listing.lines[0]) - len(listing.lines[0].lstrip())]
    return [line.removeprefix(margin).rstrip().expandtabs(4) for line in listing.lines]


def heading(listing: Listing) -> str:
    cell = cell_of(listing.file)
    return f"{listing.function} in {f'cell {cell}' if cell else os.path.basename(listing.file)}"


def highlighted(lines: Sequence[str]) -> list[str]:
    """Each line as HTML."""
    try:
        from pygments.lexers.python import PythonLexer
    except ImportError:
        return [html.escape(line) for line in lines]
    spans = [""]
    for _, token, text in PythonLexer().get_tokens_unprocessed("\n".join(lines) + "\n"):
        hue = next((k for k, name in enumerate(HUES) if str(token).startswith(f"Token.{name}")), None)
        for k, piece in enumerate(map(html.escape, text.split("\n"))):
            spans += [""] * bool(k)
            spans[-1] += (
                f'<span class="adjoint-t{hue}">{piece}</span>' if piece and hue is not None else piece
            )
    return spans[: len(lines)]


def framed(body: str, style: str = "") -> str:
    return f'<div class="adjoint tex2jax_ignore mathjax_ignore"><style>{STYLE}{style}</style>{body}</div>'


def _block(
    title: str, lines: Sequence[str], numbers: Sequence[int | str], links: Sequence[int | None]
) -> str:
    rows = []
    for line, number, link in zip(highlighted(lines), numbers, links):
        linked = '"' if link is None else f' adjoint-k{link}" tabindex="-1"'
        rows.append(f'<span class="adjoint-line{linked} data-line="{number}">{line}\n</span>')
    head = f'<div class="adjoint-head">{html.escape(title)}</div>' if title else ""
    return f'{head}<pre class="adjoint-lines">{"".join(rows)}</pre>'


def code(text: str) -> str:
    lines = text.rstrip("\n").split("\n")
    return framed(_block("", lines, range(1, len(lines) + 1), [None] * len(lines)))


def side_by_side(title: str, originals: Sequence[Listing], text: str, lines: Mapping[int, Position]) -> str:
    """The generated lines are numbered by the user's that they came from, and light up with them."""
    generated, first = text.strip("\n").split("\n"), 1 + len(text) - len(text.lstrip("\n"))
    origins = [lines.get(first + k) for k in range(len(generated))]
    keys = [where and (where.file, where.line, where.text) for where in origins]
    links = {key: k for k, key in enumerate(dict.fromkeys(filter(None, keys)))}
    left = ""
    for listing in originals:
        numbered = list(enumerate(listing.lines, listing.first))
        linked = [links.get((listing.file, number, line.strip())) for number, line in numbered]
        left += _block(heading(listing), dedented(listing), [number for number, _ in numbered], linked)
    right = _block(
        title,
        generated,
        [key[1] if key else "" for key in keys],
        [links[key] if key else None for key in keys],
    )
    panes = [f'<div class="adjoint-stuck">{left}</div>', right] if left else [right]
    body = "".join(f'<div class="adjoint-pane">{pane}</div>' for pane in panes)
    return framed(f'<div class="adjoint-panes">{body}</div>', "".join(map(LINK.format, links.values())))
