"""The table that `explain` returns, as text and as HTML."""

from __future__ import annotations

import html
import textwrap
from dataclasses import dataclass, field

from adjoint.analysis.lines import Role
from adjoint.diagnostics import display
from adjoint.errors import Listing, Position
from adjoint.runtime.budgets import in_words

ROLES = {
    Role.ACTIVE: "yes",
    Role.UNUSED: "no: unused",
    Role.CONSTANT: "no: constant",
}
WIDEST_SOURCE = 64
WIDEST_SAVED = 40
WIDEST_NOTE = 100


@dataclass
class Row:
    line: int
    source: str
    role: Role | None = None
    saved: dict[str, None] = field(default_factory=dict)
    taped: dict[str, None] = field(default_factory=dict)
    bytes: int = 0
    remarks: dict[str, None] = field(default_factory=dict)

    def cells(self) -> list[str]:
        parts = ", ".join(self.saved), f"each iteration: {', '.join(self.taped)}" if self.taped else ""
        return [
            ROLES.get(self.role or Role.PLAIN, ""),
            "; ".join(filter(None, parts)),
            in_words(self.bytes) if self.bytes else "",
        ]


class Explanation:
    """A table, with a row for each line of f and of what it calls. `str` gives it as text."""

    def __init__(self, title: str, listings: list[Listing]) -> None:
        self.title, self.notes = title, list[str]()
        self.bytes: int | None = None
        self.tables = {
            listing: [Row(*numbered) for numbered in enumerate(display.dedented(listing), listing.first)]
            for listing in listings
        }
        self._rows = {
            (listing.file, row.line, line.strip()): row
            for listing, rows in self.tables.items()
            for row, line in zip(rows, listing.lines)
        }

    def row(self, where: Position | None) -> Row | None:
        return self._rows.get((where.file, where.line, where.text)) if where else None

    def remark(self, where: Position | None, text: str) -> None:
        if (row := self.row(where)) is not None:
            row.remarks[text] = None
        elif text not in self.notes:
            self.notes.append(text)

    @property
    def _columns(self) -> list[str]:
        return ["differentiated", "saved", "bytes"][: 2 if self.bytes is None else 3]

    @property
    def _footer(self) -> list[str]:
        total = [] if self.bytes is None else [f"Saved for the pullback: {self.bytes:,} bytes."]
        return [*total, *self.notes]

    def __repr__(self) -> str:
        def cells(row: Row) -> list[str]:
            text = "".join(c if c.isprintable() else "?" for c in row.source)
            return [str(row.line), shortened(text, WIDEST_SOURCE), *row.cells()][: len(header)]

        header = ["line", "source", *self._columns]
        every = [header, *(cells(row) for rows in self.tables.values() for row in rows)]
        widths = [max(map(len, column)) for column in zip(*every)]
        widths[3] = min(widths[3], WIDEST_SAVED)

        def aligned(texts: list[str]) -> list[str]:
            first, *rest = textwrap.wrap(texts[3], widths[3]) or [""]
            lines = [[*texts[:3], first, *texts[4:]], *(["", "", "", more] for more in rest)]
            return [
                "  ".join(map(format, line, map("{}{}".format, "><<<>", widths))).rstrip() for line in lines
            ]

        out = [self.title]
        for listing, rows in self.tables.items():
            out += ["", display.heading(listing), *aligned(header)]
            for row in rows:
                out += aligned(cells(row))
                margin = " " * (widths[0] + 2 + len(row.source) - len(row.source.lstrip()))
                for remark in row.remarks:
                    out += textwrap.wrap(
                        remark, WIDEST_NOTE, initial_indent=f"{margin}^ ", subsequent_indent=f"{margin}  "
                    )
        notes = [line for note in self._footer for line in textwrap.wrap(note, WIDEST_NOTE)]
        return "\n".join([*out, "", *notes]).rstrip()

    def _repr_html_(self) -> str:
        count, body = len(self._columns), ""
        for listing, rows in self.tables.items():
            names = ["line", display.heading(listing), *self._columns]
            body += (
                f"<thead><tr>{''.join(f'<th>{html.escape(name)}</th>' for name in names)}</tr></thead><tbody>"
            )
            for row, coloured in zip(rows, display.highlighted([row.source for row in rows])):
                role, saved, size = map(html.escape, row.cells())
                remarks = "".join(
                    f'<div class="adjoint-dim">&#8627; {html.escape(text)}</div>' for text in row.remarks
                )
                cells = [f"<td>{role}</td>", f"<td>{saved}</td>", f'<td class="adjoint-number">{size}</td>']
                body += '<tr class="adjoint-active">' if row.role is Role.ACTIVE else "<tr>"
                body += f'<td class="adjoint-number adjoint-dim">{row.line}</td><td><pre>{coloured}</pre>{remarks}</td>'
                body += f"{''.join(cells[:count])}</tr>"
            body += "</tbody>"
        notes = "".join(f"<p>{html.escape(note)}</p>" for note in self._footer)
        return display.framed(f"<p><b>{html.escape(self.title)}</b></p><table>{body}</table>{notes}")


def shortened(text: str, width: int) -> str:
    return text if len(text) <= width else text[: width - 3] + "..."
