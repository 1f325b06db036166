"""A CSV file or a DataFrame, as checked columns of names, numbers and flags."""

import math
import re
import unicodedata
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property
from pathlib import Path
from typing import Any, NoReturn

import numpy as np
import pandas as pd

from tdlab.errors import InputError
from tdlab.formats.csv import cell_parsing
from tdlab.formats.csv.headers import Columns
from tdlab.formats.csv.reader import DelimitedFile, distinct_names
from tdlab.problems.build_model import LARGEST_REWARD
from tdlab.support.arrays import Bools, Floats, Ints
from tdlab.support.files import PathLike
from tdlab.support.labels import Labels, as_key

Source = PathLike | pd.DataFrame
_INTEGERS = re.compile(r"(?:(?:0|-?[1-9][0-9]{0,17})\n)*+")
_WHOLE_FLOATS = re.compile(r"(?:(?:0|-?[1-9][0-9]{0,17})\.0\n)*+")


class Sheet:
    """The rows of a table that are not blank. Messages name a file's line or a DataFrame's row."""

    def __init__(self, source: Source, columns: Columns, name: str = "the table") -> None:
        self._columns = columns
        self._file: DelimitedFile | None = None
        if isinstance(source, pd.DataFrame):
            self.name = self.source = name
            named_index = all(name and name not in source.columns for name in source.index.names)
            frame = source.reset_index() if named_index else source
            titles = [str(title) for title in frame.columns]
            self._positions = columns.locate(self.source, titles)
        else:
            self.name, self.source = Path(source).name, str(source)
            self._file = DelimitedFile(source, columns)
            frame, titles, self._positions = self._file.frame, self._file.header.titles, self._file.positions
        self._unused = [
            t.strip() for i, t in enumerate(titles) if t.strip() and i not in self._positions.values()
        ]
        self._frame = frame
        self._lookalikes: list[str] = []
        self._coded: dict[str, tuple[Ints, list[Any]]] = {}
        present = list(self._positions) if len(frame) else []
        with ThreadPoolExecutor(None if self._file else 1) as pool:  # a user's frame may not be thread-safe
            self._blank = dict(zip(present, pool.map(self._find_blanks, present), strict=True))
        empty = np.all([np.ones(len(frame), np.bool_), *self._blank.values()], axis=0)
        self._records = np.flatnonzero(~empty)
        self._rows = self._records if empty.any() else slice(None)  # a slice copies nothing
        if empty.all():
            raise InputError(f"{self.source} has a header but no rows; add at least one.")

    def __len__(self) -> int:
        return len(self._records)

    def __contains__(self, column: str) -> bool:
        return column in self._positions

    @property
    def columns(self) -> list[str]:
        return list(self._positions)

    @property
    def notes(self) -> tuple[str, ...]:
        """Sentences for the report, on what was read in a way that the user might not expect."""
        notes = ["The table gives costs, so the rewards are their negatives."] if "cost" in self else []
        if self._unused:
            notes.append(f"These columns were not used: {', '.join(map(repr, self._unused))}.")
        return (*notes, *self._lookalikes)

    def place(self, row: int) -> str:
        record = int(self._records[row])
        return self._file.place(record) if self._file else f"{self.source}, row {self._frame.index[record]}"

    def refuse(self, row: int, message: str) -> NoReturn:
        raise InputError(f"{self.place(row)}: {message}") from None

    def blank(self, column: str) -> Bools:
        return self._blank[column][self._rows]

    def require(
        self, column: str, remedy: str = "fill it in, or remove the row", unless: Any = False
    ) -> None:
        """Refuse a blank cell."""
        missing = self.blank(column) & ~np.asarray(unless)
        if missing.any():
            self.refuse(int(missing.argmax()), f"the {column} is blank; {remedy}.")

    def names(self, *columns: str) -> tuple[Labels, list[Ints]]:
        """The names in these columns as they first appear, and each column as numbers; -1 for a blank.

        Names stay as typed, except that they become integers if all of them are written as such. The
        integers from 0 up keep their own order.
        """
        coded = [self._code(column) for column in columns]
        cells = [np.fromiter(distinct, object) for _, distinct in coded]
        filled = [distinct != "" for distinct in cells]
        written = [distinct[given] for distinct, given in zip(cells, filled, strict=True)]
        numbers, found = pd.factorize(_as_integers(written) if self._file else np.concatenate(written))
        labels: Labels = tuple(found.tolist())
        integers = len(found) and pd.api.types.infer_dtype(found) == "integer"
        if integers and (found.min(), found.max()) == (0, len(found) - 1):
            labels, numbers = range(len(found)), found.astype(np.int64)[numbers]
        elif not integers:
            self._lookalikes += _lookalikes(labels)
        numbered = []
        for (codes, _), given in zip(coded, filled, strict=True):
            number = np.full(len(given), -1)
            number[given], numbers = np.split(numbers, [given.sum()])
            numbered.append(number[codes[self._rows]])
        return labels, numbered

    def numbers(self, column: str) -> Floats:
        self.require(column, "give a number")
        series = self._series(column)
        if _is_numeric(series):
            values: Floats = series.to_numpy(np.float64, na_value=np.nan)[self._rows]
        else:
            values = self._convert(column, self._number, "give a number such as 0.25")
        wrong = ~(np.abs(values) <= LARGEST_REWARD)
        if wrong.any():
            row = int(wrong.argmax())
            self.refuse(
                row, f"the {column} is {values[row]:g}; give a number of size at most {LARGEST_REWARD:g}."
            )
        return values

    def flags(self, column: str) -> Bools:
        """A column of true and false. Blank cells, and all those of a column that is absent, are false."""
        if column not in self:
            return np.zeros(len(self), np.bool_)
        return (
            self._convert(column, lambda cell: cell_parsing.truth(str(cell)), "give true or false, or 1 or 0")
            > 0
        )

    def rewards(self) -> Floats:
        """The column of rewards, or the negatives of a column of costs."""
        if ("reward" in self) == ("cost" in self):
            fault = "both a 'reward' and a 'cost'" if "cost" in self else "no 'reward' or 'cost'"
            raise InputError(f"{self.source} has {fault} column; give one, with the net amount of each step.")
        return self.numbers("reward") if "reward" in self else 0.0 - self.numbers("cost")

    def _series(self, column: str) -> "pd.Series[Any]":
        return self._frame.iloc[:, self._positions[column]]

    def _find_blanks(self, column: str) -> Bools:
        if _is_numeric(self._series(column)):
            return self._series(column).isna().to_numpy()
        codes, distinct = self._code(column)
        blank: Bools = (np.fromiter(distinct, object) == "")[codes]
        return blank

    def _code(self, column: str) -> tuple[Ints, list[Any]]:
        """A column as its distinct cells, which are few, and each row's choice among them."""
        if column not in self._coded:
            series = self._series(column)
            as_bytes = self._file and isinstance(series.iloc[0], bytes)
            names: list[Any]
            if as_bytes:
                codes, names = distinct_names(series)
            else:
                codes, distinct = _distinct(series)
                names = [cell.strip() if isinstance(cell, str) else cell for cell in distinct]
            if series.dtype.kind == "f" and all(float(name).is_integer() for name in names):
                names = list(map(int, names))  # one blank turns a column of integers into floats
            self._coded[column] = codes, [*names, ""]
        return self._coded[column]

    def _convert(self, column: str, convert: Callable[[Any], float | None], remedy: str) -> Floats:
        codes, distinct = self._code(column)
        codes = codes[self._rows]
        values = np.array([convert(cell) for cell in distinct], np.float64)[codes]
        if np.isnan(values).any():
            row = int(np.isnan(values).argmax())
            cell = str(distinct[codes[row]])
            if cell_parsing.is_ambiguous(cell, *self._decimal_marks):
                remedy = "its mark may be a decimal one or group the thousands, so write it as 1250 or 1.25"
            self.refuse(row, f"the {column} is {cell[:40]!r}; {remedy}.")
        return values

    def _number(self, cell: Any) -> float:
        if isinstance(cell, float):
            return cell
        shown, usual = self._decimal_marks
        return (
            math.nan
            if cell_parsing.is_ambiguous(str(cell), shown, usual)
            else cell_parsing.number(str(cell), shown)
        )

    @cached_property
    def _decimal_marks(self) -> tuple[str | None, str | None]:
        """The decimal mark that the numbers show, if any, and otherwise the one that goes without saying."""
        columns = filter(self._columns.is_number, self.columns)
        marks = set().union(
            *(cell_parsing.decimal_marks(map(str, self._code(column)[1])) for column in columns)
        )
        usual = self._file.usual_mark if self._file else "."
        return (marks.pop(), None) if len(marks) == 1 else (None, None if marks else usual)


def _distinct(series: "pd.Series[Any]") -> tuple[Ints, list[Any]]:
    try:
        codes, values = pd.factorize(series)
    except TypeError:  # lists and arrays have no hash
        codes, values = pd.factorize(series.map(as_key))
    return codes, values.tolist()


def _lookalikes(labels: Labels) -> list[str]:
    """A sentence, if two names differ only in case or in how a letter is encoded. Both may be meant."""
    seen: dict[str, str] = {}
    for name in labels:
        if isinstance(name, str):
            other = seen.setdefault(unicodedata.normalize("NFKC", name).casefold(), name)
            if other != name:
                return [f"{other!r} and {name!r} count as two names; if they are one, spell them alike."]
    return []


def _is_numeric(series: "pd.Series[Any]") -> bool:
    return series.dtype.kind in "iuf"


def _as_integers(columns: list[np.ndarray]) -> np.ndarray:
    """All the names, with "3" as 3 if every name is such. After the first column, "3.0" counts too."""
    texts = ["\n".join([*names, ""]) for names in columns]
    whole = [_INTEGERS.fullmatch(text) is not None for text in texts]
    one_line = all(text.count("\n") == len(names) for text, names in zip(texts, columns, strict=True))
    if not (
        one_line
        and whole[0]
        and all(a or _WHOLE_FLOATS.fullmatch(b) for a, b in zip(whole, texts, strict=True))
    ):
        return np.concatenate(columns)
    return np.fromstring("".join(texts).replace(".0", ""), np.int64, sep="\n")
