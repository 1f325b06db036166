"""A table's columns as checked names, numbers and flags."""

import math
import re
import unicodedata
from collections.abc import Callable, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any, NoReturn

import numpy as np
import pandas as pd

from tdlab.errors import InputError
from tdlab.formats.csv import cell_parsing
from tdlab.formats.csv.headers import Columns, column_option
from tdlab.formats.csv.reader import Source, as_source, read_cells
from tdlab.problems.build_model import LARGEST_REWARD
from tdlab.support.arrays import Bools, Floats, Ints
from tdlab.support.labels import Labels, as_key, as_text, with_titles

Named = tuple[Labels, list[Ints]]
"""Names, and some columns as numbers of those names; -1 for a blank."""

_INTEGERS = re.compile(r"(?:(?:0|-?[1-9][0-9]{0,17})\n)*+")
_WHOLE_FLOATS = re.compile(r"(?:(?:0|-?[1-9][0-9]{0,17})\.0\n)*+")
_TOTAL = re.compile(
    r"(grand |sub-? ?)?(totals?|totale|totaal|sum|summe|gesamt|итого)\b.{0,20}", re.IGNORECASE
)


class Sheet:
    """The rows of a table that hold data. A column is asked for by its role, or by its position."""

    def __init__(
        self,
        source: Source,
        columns: Columns,
        *,
        name: str = "the table",
        encoding: str | None = None,
        decimal: str | None = None,
        sheet: str | None = None,
    ) -> None:
        self.columns, source = columns, as_source(source)
        self._is_file = not isinstance(source, pd.DataFrame)
        self.source = str(source) if self._is_file else name
        self.name = Path(self.source).name
        self._cells = cells = read_cells(source, self.source, columns, encoding, decimal, sheet)
        self.titles, self.positions = [title.strip() for title in cells.titles], cells.positions
        self.remarks = list(cells.notes)
        """Sentences for the report, on what was read in a way that the user might not expect."""
        self._frame, self._records = cells.frame, np.arange(len(cells.frame))
        self._factorised: dict[int, tuple[Ints, list[Any]]] = {}
        self._drop_blanks_and_totals()
        if not len(self):
            raise InputError(f"{self.source} has a header but no rows; add at least one.")

    def __len__(self) -> int:
        return len(self._records)

    def __contains__(self, role: str) -> bool:
        return role in self.positions

    @property
    def unused(self) -> list[int]:
        """The positions of the titled columns that have no role."""
        used = {at for positions in self.positions.values() for at in positions}
        titled = (at for at, title in enumerate(self.titles) if title and not title.startswith("Unnamed: "))
        return [at for at in titled if at not in used]

    @property
    def notes(self) -> tuple[str, ...]:
        unused = ", ".join(repr(self.titles[at]) for at in self.unused)
        return (*self.remarks, *[f"These columns were not used: {unused}."] * bool(unused))

    def title(self, role: str) -> str:
        return self.titles[self.positions[role][0]]

    def place(self, row: int) -> str:
        return self._cells.place(int(self._records[row]))

    def refuse(self, row: int, message: str) -> NoReturn:
        raise InputError(f"{self.place(row)}: {message}") from None

    def series(self, at: int) -> "pd.Series[Any]":
        return self._frame.iloc[:, at]

    def distinct(self, at: int) -> tuple[Ints, list[Any]]:
        """Each row's choice among a column's distinct cells, which are few. The last is the blank."""
        if at not in self._factorised:
            series = self.series(at)
            try:
                codes, values = pd.factorize(series)
            except TypeError:  # lists and arrays have no hash
                codes, values = pd.factorize(series.map(as_key))
            cells: list[Any] = values.tolist()
            if series.dtype.kind == "O":
                cells = [unicodedata.normalize("NFC", c.strip()) if isinstance(c, str) else c for c in cells]
            elif series.dtype.kind == "f" and all(cell.is_integer() for cell in cells):
                cells = list(map(int, cells))  # one blank turns a column of integers into floats
            self._factorised[at] = codes, [*cells, ""]
        return self._factorised[at]

    def blank(self, at: int) -> Bools:
        if self.series(at).dtype.kind in "biufM":
            return self.series(at).isna().to_numpy()
        codes, cells = self.distinct(at)
        blank: Bools = (np.fromiter(cells, object) == "")[codes]
        return blank

    def require(self, role: str, remedy: str = "fill it in, or remove the row", unless: Any = False) -> None:
        """Refuse a blank cell."""
        for at in self.positions[role]:
            if (missing := self.blank(at) & ~np.asarray(unless)).any():
                self.refuse(int(missing.argmax()), f"the {self._noun(at)} is blank; {remedy}.")

    def names(self, *roles: str, part: Callable[[Sequence[int]], Named] | None = None) -> Named:
        """The names in these roles as they first appear. A name in several columns is a tuple.

        `part` takes the place of `names_at`.
        """
        parts = [(part or self.names_at)(ats) for ats in zip(*map(self.positions.get, roles), strict=True)]
        titles = [self.titles[at] for at in self.positions[roles[0]]]
        if len(parts) == 1:
            names, columns = parts[0]
            return with_titles(names, titles) if roles[0] in self.columns.given else names, columns
        codes = np.array([np.concatenate(columns) for _, columns in parts])
        whole = np.asarray((codes >= 0).all(axis=0))
        joint = np.full(len(whole), -1)
        joint[whole], first = joint_codes(*codes[:, whole])
        chosen = zip(parts, codes[:, whole][:, first].tolist(), strict=True)
        labels = zip(*([names[code] for code in column] for (names, _), column in chosen), strict=True)
        return with_titles(tuple(labels), titles), np.split(joint, len(roles))

    def names_at(self, positions: Sequence[int]) -> Named:
        """A file's names are text, unless all are written as integers. Those from 0 up keep their order."""
        coded = [self.distinct(at) for at in positions]
        to_text = self._is_file and any(self.series(at).dtype.kind != "i" for at in positions)
        cells = [np.fromiter(map(as_text, c) if to_text else c, object) for _, c in coded]
        filled = [distinct != "" for distinct in cells]
        written = [distinct[given] for distinct, given in zip(cells, filled, strict=True)]
        numbers, found = pd.factorize(_as_integers(written) if to_text else np.concatenate(written))
        labels: Labels = tuple(found.tolist())
        integers = len(found) and pd.api.types.infer_dtype(found) == "integer"
        if integers and (found.min(), found.max()) == (0, len(found) - 1):
            labels, numbers = range(len(found)), found.astype(np.int64)[numbers]
        elif not integers:
            self.remarks += _lookalikes(labels)
        numbered = []
        for (codes, _), given in zip(coded, filled, strict=True):
            number = np.full(len(given), -1)
            number[given], numbers = np.split(numbers, [given.sum()])
            numbered.append(number[codes])
        return labels, numbered

    def numbers(self, role: str) -> Floats:
        self.require(role, "give a number")
        return self.numbers_at(self.positions[role][0])

    def numbers_at(self, at: int) -> Floats:
        """NaN for a blank."""
        if self.series(at).dtype.kind in "iuf":
            values: Floats = self.series(at).to_numpy(np.float64, na_value=np.nan)
        else:
            marks = self._marks | self._marks_at(at)
            mark = self._cells.decimal or (marks.pop() if len(marks) == 1 else None)
            values = self._convert(at, lambda cell: cell_parsing.number(cell, mark), "a number such as 0.25")
        if (wrong := np.abs(values) > LARGEST_REWARD).any():
            remedy = f"give a number of size at most {LARGEST_REWARD:g}"
            self.refuse(int(wrong.argmax()), f"the {self._noun(at)} is {values[wrong][0]:g}; {remedy}.")
        return values

    def flags(self, role: str) -> Bools:
        """A column of true and false. Blank cells, and all those of a column that is absent, are false."""
        if role not in self:
            return np.zeros(len(self), np.bool_)
        return self._convert(self.positions[role][0], cell_parsing.truth, "true or false, or 1 or 0") > 0

    def _noun(self, at: int) -> str:
        role = next((role for role, positions in self.positions.items() if positions == [at]), None)
        return role or f"column {self.titles[at]!r}"

    def _convert(self, at: int, convert: Callable[[Any], float | None], wanted: str) -> Floats:
        codes, cells = self.distinct(at)
        values = np.array([math.nan if cell == "" else convert(cell) for cell in cells], np.float64)[codes]
        if (wrong := np.isnan(values) & ~self.blank(at)).any():
            cell, noun = str(cells[codes[wrong.argmax()]]), self._noun(at)
            remedy = f"give {wanted}"
            if convert is not cell_parsing.truth and cell_parsing.is_ambiguous(cell):
                remedy = (
                    "its mark may be a decimal one or group the thousands, so say which mark is decimal "
                    "with decimal='.' or decimal=',' (--decimal)"
                )
            elif noun in self.columns.optional and self.titles[at].lower() != noun:
                remedy += f", or if {self.titles[at]!r} is not the {noun}, {column_option(noun, None)}"
            self.refuse(int(wrong.argmax()), f"the {noun} is {cell[:40]!r}; {remedy}.")
        return values

    @cached_property
    def _marks(self) -> set[str]:
        """The decimal marks that the columns of numbers show."""
        roles = filter(self.columns.is_number, self.positions)
        return set().union(*(self._marks_at(self.positions[role][0]) for role in roles))

    def _marks_at(self, at: int) -> set[str]:
        if self.series(at).dtype.kind in "iuf" or self._cells.decimal:
            return set()
        texts = [cell for cell in self.distinct(at)[1] if isinstance(cell, str)]
        return cell_parsing.decimal_marks(
            texts, small=self._noun(at).startswith(("probability", "propensity"))
        )

    def _drop_blanks_and_totals(self) -> None:
        """A total row begins with a word such as "Total", and lacks a state or an action."""
        blank = {role: self.blank(ats[0]) for role, ats in self.positions.items()}
        dropped = np.all(list(blank.values()), axis=0)
        incomplete = np.flatnonzero(blank["state"] | blank.get("action", False))
        for row in incomplete[~dropped[incomplete]][-1000:].tolist():
            first = next(str(cell).strip() for cell in self._frame.iloc[row].dropna() if str(cell).strip())
            if _TOTAL.fullmatch(first):
                dropped[row] = True
                self.remarks.append(f"{self.place(row)} is a {first!r} row, and was left out.")
        if dropped.any():
            self._frame, self._records = self._frame[~dropped], self._records[~dropped]
            self._factorised.clear()


def joint_codes(*columns: Ints) -> tuple[Ints, Ints]:
    """Number the distinct rows of these columns as they first appear, and find the first row of each."""
    codes = np.zeros(len(columns[0]), np.int64)
    for column in columns:
        codes = pd.factorize(codes * (int(column.max(initial=0)) + 2) + column)[0]
    return codes, np.flatnonzero(np.diff(np.maximum.accumulate(codes), prepend=-1))


def _lookalikes(labels: Labels) -> list[str]:
    """A sentence, if two names differ only in case. Both may be meant."""
    seen: dict[str, str] = {}
    for name in labels:
        if isinstance(name, str):
            other = seen.setdefault(unicodedata.normalize("NFKC", name).casefold(), name)
            if other != name:
                return [f"{other!r} and {name!r} count as two names; if they are one, spell them alike."]
    return []


def _as_integers(columns: list[np.ndarray]) -> np.ndarray:
    """All the names, with "3" as 3 if every name is such. After the first column, "3.0" counts too."""
    texts = ["\n".join([*names, ""]) for names in columns]
    one_line = all(text.count("\n") == len(names) for text, names in zip(texts, columns, strict=True))
    whole = all(_INTEGERS.fullmatch(text) or _WHOLE_FLOATS.fullmatch(text) for text in texts[1:])
    if not (one_line and whole and _INTEGERS.fullmatch(texts[0])):
        return np.concatenate(columns)
    return np.fromstring("".join(texts).replace(".0", ""), np.int64, sep="\n")
