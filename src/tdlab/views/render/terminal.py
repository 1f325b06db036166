"""A report as text. Whatever the width and the encoding, no number is cut or split."""

import sys
from collections.abc import Iterator, Sequence

from rich.cells import cell_len

from tdlab.views.render.document import Arrows, Facts, Report, Table, numeric_columns, text_of
from tdlab.views.render.spelling import spelled_for

PIPE_WIDTH = 100
INDENT = "  "


def print_report(report: Report, as_json: bool = False) -> None:
    if as_json:
        print(report.to_json())
        return
    from rich.console import Console
    from rich.text import Text

    console = Console()
    width = min(console.width, 2 * PIPE_WIDTH) if console.is_terminal else None
    lines = _Layout(width, console.encoding).lines(report)
    if console.is_terminal:
        console.print(Text("\n").join(Text(*line) for line in lines), soft_wrap=True)
    else:
        print("\n".join(text for text, _ in lines))


def as_plain_text(report: Report, width: int | None = None, encoding: str = "utf-8") -> str:
    """Without a width, sentences wrap at 100 columns and a table's rows stay whole."""
    return "\n".join(text for text, _ in _Layout(width, encoding).lines(report))


_Line = tuple[str, str]
"""Text and its style."""


class _Layout:
    def __init__(self, width: int | None, encoding: str) -> None:
        self._table_width = width or sys.maxsize
        self._prose_width = min(width or PIPE_WIDTH, PIPE_WIDTH)
        self._encoding = encoding

    def lines(self, report: Report) -> Iterator[_Line]:
        yield from ((line, "bold") for line in self._wrapped(self._text(report.title), ""))
        if report.answer:
            yield from ((line, "") for line in self._wrapped(self._text(report.answer), ""))
        for section in (section for section in report.sections if section.blocks):
            yield "", ""
            yield from ((line, "bold") for line in self._wrapped(self._text(section.heading), ""))
            for index, block in enumerate(section.blocks):
                if index and not (isinstance(block, str) and isinstance(section.blocks[index - 1], str)):
                    yield "", ""
                if isinstance(block, Table):
                    yield from self._table(block)
                    continue
                if isinstance(block, Facts):
                    lines = self._pairs([[*map(self._text, item)] for item in block.items.items()], INDENT)
                elif isinstance(block, Arrows):
                    lines = self._arrows(block)
                else:
                    lines = self._wrapped(self._text(block), INDENT)
                yield from ((line, "") for line in lines)

    def _text(self, value: object) -> str:
        return spelled_for(self._encoding, text_of(value))

    def _wrapped(self, text: str, first: str, rest: str | None = None) -> Iterator[str]:
        """Break at spaces alone, so that a number or a name stays whole."""
        line, bare = first, True
        for word in text.split(" "):
            if not bare and cell_len(f"{line} {word}") > self._prose_width:
                yield line.rstrip()
                line, bare = first if rest is None else rest, True
            line, bare = line + ("" if bare else " ") + word, False
        yield line.rstrip()

    def _pairs(self, pairs: Sequence[Sequence[str]], indent: str) -> Iterator[str]:
        width = max((cell_len(label) for label, _ in pairs), default=0) + 2
        longest = max((cell_len(text) for _, text in pairs), default=0)
        aligned = len(indent) + width + min(longest, 36) <= self._prose_width
        for label, text in pairs:
            if aligned:
                start = indent + label + _padding(label, width)
                yield from self._wrapped(text, start, indent + " " * width)
            else:
                yield from self._wrapped(f"{label}: {text}", indent, indent + INDENT)

    def _table(self, table: Table) -> Iterator[_Line]:
        heads, *rows = ([*map(self._text, row)] for row in (table.columns, *table.rows))
        widths = [max(map(cell_len, column)) for column in zip(heads, *rows, strict=True)]
        if sum(widths) + 2 * len(widths) > self._table_width:
            for row in rows:
                yield from ((line, "") for line in self._wrapped(row[0], INDENT))
                pairs = [pair for pair in zip(heads[1:], row[1:], strict=True) if pair[1]]
                yield from ((line, "") for line in self._pairs(pairs, 2 * INDENT))
            return
        on_right = numeric_columns(table)
        for row in (heads, *rows):
            cells = (
                _padding(cell, width) + cell if right else cell + _padding(cell, width)
                for cell, width, right in zip(row, widths, on_right, strict=True)
            )
            yield (INDENT + "  ".join(cells)).rstrip(), "dim" if row is heads else ""

    def _arrows(self, arrows: Arrows) -> Iterator[str]:
        yield from self._wrapped(self._text(arrows.caption), INDENT)
        room = self._table_width - len(INDENT)
        gap = " " if 2 * len(arrows.lines[0]) <= min(room, PIPE_WIDTH) else ""
        # A grid that is too wide goes in strips, since wrapping would interleave its rows.
        for first in range(0, len(arrows.lines[0]), max(room, 1)):
            if first:
                yield ""
            yield from (INDENT + self._text(gap.join(line[first : first + room])) for line in arrows.lines)


def _padding(text: str, width: int) -> str:
    return " " * (width - cell_len(text))
