"""A report: sections of facts, tables, arrows and notes, written once and shown as text, HTML or JSON."""

import json
import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from numbers import Integral, Real
from typing import Any, NamedTuple

from tdlab.errors import printable
from tdlab.support.labels import as_text


class Shown(NamedTuple):
    """A value for JSON, with the words that a reader sees in its place."""

    value: Any
    text: str


@dataclass(frozen=True)
class Facts:
    """Labelled values. In JSON they are entries of their section, each under the key made from its label."""

    items: Mapping[Any, Any]
    """A label is text, or a `Shown` whose value gives the key."""


@dataclass(frozen=True)
class Table:
    """Each row is known by its first cell. In JSON it is a list of records, under `key`."""

    columns: Sequence[Any]
    rows: Sequence[Sequence[Any]]
    key: str = "table"

    @classmethod
    def of_columns(cls, columns: Mapping[Any, Sequence[Any]], key: str = "table") -> "Table":
        return cls(list(columns), list(zip(*columns.values(), strict=True)), key)


@dataclass(frozen=True)
class Arrows:
    """A grid with one character for each cell. In JSON it is a record in the list "routes"."""

    caption: str
    lines: Sequence[str]


Block = Facts | Table | Arrows | str
"""A string is a note. In JSON it is in the list "notes"."""


@dataclass(frozen=True)
class Section:
    heading: str
    blocks: Sequence[Block]
    key: str = ""
    """Its name in JSON, if not the one made from the heading."""


@dataclass(frozen=True, repr=False)
class Report:
    """Print it, show it in a notebook, or take `to_json()`. Empty sections are left out."""

    title: str
    sections: Sequence[Section]
    data: Mapping[str, Any] = field(default_factory=dict)
    """Further entries for JSON alone, such as a score for each run."""
    answer: str = ""
    """One sentence, which comes before all else."""

    def __repr__(self) -> str:
        from tdlab.views.render.terminal import as_plain_text

        return as_plain_text(self)

    def _repr_html_(self) -> str:
        from tdlab.views.render.html import as_html

        return as_html(self)

    def to_dict(self) -> dict[str, Any]:
        content: dict[str, Any] = {"title": self.title} | ({"answer": self.answer} if self.answer else {})
        for section in self.sections:
            entries = _entries(section.blocks)
            # A section of notes alone is just their list.
            only_notes = not entries.keys() - {"notes"}
            content[section.key or key_for(section.heading)] = (
                entries.get("notes", []) if only_notes else entries
            )
        plain: dict[str, Any] = for_json({**content, **self.data})
        return plain

    def to_json(self) -> str:
        return json.dumps(self.to_dict(), indent=2, allow_nan=False)


def _entries(blocks: Sequence[Block]) -> dict[str, Any]:
    entries: dict[str, Any] = {}
    for block in blocks:
        if isinstance(block, Facts):
            entries |= {key_for(label): value for label, value in block.items.items()}
        elif isinstance(block, Table):
            keys = [key_for(column) for column in block.columns]
            entries[block.key] = [dict(zip(keys, row, strict=True)) for row in block.rows]
        elif isinstance(block, Arrows):
            entries.setdefault("routes", []).append({"caption": block.caption, "lines": block.lines})
        else:
            entries.setdefault("notes", []).append(block)
    return entries


_SPELLED = {"α": "alpha", "γ": "gamma", "ε": "epsilon", "λ": "lam"}


def key_for(label: str | Shown) -> str:
    """A label as a key: "Reward per step" becomes "reward_per_step"."""
    words: str = label.value if isinstance(label, Shown) else label
    return "_".join(re.findall(r"\w+", words.lower().replace("'s", "").translate(str.maketrans(_SPELLED))))


def for_json(value: Any) -> Any:
    """JSON has no NaN or infinity, so they become null and the strings "Infinity" and "-Infinity"."""
    if isinstance(value, Shown):
        return for_json(value.value)
    if hasattr(value, "tolist"):
        return for_json(value.tolist())
    if isinstance(value, float) and not math.isfinite(value):
        return None if math.isnan(value) else "Infinity" if value > 0 else "-Infinity"
    if isinstance(value, Mapping):
        return {as_text(name): for_json(item) for name, item in value.items()}
    if isinstance(value, list | tuple):
        return [for_json(item) for item in value]
    return value if value is None or isinstance(value, str | int | float) else str(value)


def text_of(value: Any) -> str:
    """A cell or a fact as a reader sees it, on one line and with no control characters."""
    if isinstance(value, Shown):
        return text_of(value.text)
    if hasattr(value, "tolist"):
        return text_of(value.tolist())
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, Integral):
        return f"{value:,}"
    if value is None or isinstance(value, Real):
        return number(math.nan if value is None else float(value))
    return printable(as_text(value)).replace("\n", " ")


def number(value: float, digits: int = 4) -> str:
    """That many significant digits, but all of those before the point. NaN is a dash."""
    if math.isnan(value):
        return "-"
    if digits < 12:  # two roundings of one number must not fall on either side of a half
        value = float(f"{value:.12g}")
    return f"{value:,.0f}" if 10 ** (digits - 1) <= abs(value) < 1e12 else f"{value + 0.0:.{digits}g}"


def precise(value: float, digits: int = 10) -> Shown:
    """An exact answer, by default with the digits to check another program against."""
    return Shown(value, number(value, digits))


def estimate(mean: float, low: float, high: float) -> Shown:
    """A mean with its interval, rounded where the interval makes further digits meaningless."""
    half = (high - low) / 2
    if math.isfinite(half) and 1e-7 < half < 1e12:
        places = max(0, 1 - math.floor(math.log10(half)))
        text = f"{mean:z,.{places}f} ± {half:,.{places}f}"
    else:
        text = number(mean) + (f" ± {half:.2g}" if half > 1e-12 * abs(mean) else "")
    return Shown({"mean": mean, "low": low, "high": high}, text)


def share(fraction: float) -> Shown:
    """A percentage that shows as 0% or 100% only if it is that, up to rounding error."""
    if math.isnan(fraction):
        return Shown(fraction, "-")
    text = f"{fraction:.1%}".replace(".0%", "%")
    rounded = {"0%": "<0.1%", "100%": ">99.9%"}
    return Shown(fraction, rounded.get(text, text) if 0 < fraction < 1 - 1e-12 else text)


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def is_numeric(value: Any) -> bool:
    """Whether a cell lines up on the right."""
    value = value.value if isinstance(value, Shown) else value
    return value is None or isinstance(value, Real) or (isinstance(value, Mapping) and "low" in value)


def numeric_columns(table: Table) -> list[bool]:
    return [
        index > 0 and all(is_numeric(row[index]) for row in table.rows) for index in range(len(table.columns))
    ]
