"""A text file of rows and cells, however a spreadsheet saved it."""

import csv
import io
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from itertools import islice
from typing import Any, NoReturn

import numpy as np
import pandas as pd

from tdlab.errors import InputError
from tdlab.formats.csv.headers import Columns, find_header
from tdlab.formats.text_decoding import read_text
from tdlab.support.arrays import Ints
from tdlab.support.files import PathLike
from tdlab.support.resource_limits import usable_cores

_NAME_TYPES = ("S8", "S16", object)
"""Names are read as the first of these that holds them. Bytes are several times faster than strings."""
_SAMPLE_LENGTH = 20_000
_PART_LENGTH = 2_000_000
_SCRAMBLE = 0x2545F4914F6CDD1D
"""Odd, so that products stay distinct. The bytes of text hash badly as they are."""


class _NotPlainError(Exception):
    """A column of numbers has a cell that pandas cannot read."""


class DelimitedFile:
    """`frame` has a row for each record below the header, blank ones included, and numbered columns."""

    def __init__(self, path: PathLike, columns: Columns) -> None:
        self._path, text = path, read_text(path)
        if "\0" in text:
            raise InputError(
                f"{path} is not plain text (it may be a workbook, or UTF-16 without its mark); "
                "save it as 'CSV UTF-8'."
            )
        self.header = header = find_header(text, columns)
        self.positions = columns.locate(f"{path}, line {header.line}", header.titles)
        self.usual_mark = "," if header.separator == ";" else "."
        self._text, self._begin = text, 0
        for _ in range(header.line):
            self._begin = text.find("\n", self._begin) + 1 or len(text)
        self.frame = self._parse([at for column, at in self.positions.items() if columns.is_number(column)])

    def place(self, record: int) -> str:
        """Where a record begins. A quoted cell may span lines, so they have to be counted."""
        records = self._records()
        with suppress(csv.Error):
            next(islice(records, record, record), None)
        return f"{self._path}, line {self.header.line + records.line_num + 1}"

    def _parse(self, numbers: list[int]) -> pd.DataFrame:
        """Leave numbers to pandas where all are plain and none can be misread; otherwise keep their text."""
        with suppress(_NotPlainError):
            return self._read(numbers, self.usual_mark)
        with suppress(_NotPlainError):
            frame = self._read(numbers, "." if self.usual_mark == "," else ",")
            sizes = frame[numbers].abs().to_numpy()
            if ((sizes > 0) & (sizes < 1)).any():  # the mark in 0.25 cannot be one that groups thousands
                return frame
        return self._read(numbers, None)

    def _read(self, numbers: list[int], decimal_mark: str | None, widening: int = 0) -> pd.DataFrame:
        spare, kind = len(self.header.titles), _NAME_TYPES[widening]
        names = set(self.positions.values()).difference(numbers)
        types: dict[Any, Any] = dict.fromkeys(range(spare + 1), "S1") | dict.fromkeys(names, kind)
        types |= dict.fromkeys(numbers, np.float64 if decimal_mark else object)
        # The first row sets how many cells pandas allows, so one is made up with room for a stray separator.
        first = self.header.separator.join(['""'] * (spare + 1))

        def read_part(part: slice) -> pd.DataFrame:
            return pd.read_csv(
                io.BytesIO(f"{first}\n{self._text[part]}".encode()),
                sep=self.header.separator,
                decimal=decimal_mark or ".",
                header=None,
                dtype=types,
                keep_default_na=False,
                na_values=[""],
                skip_blank_lines=False,
                skipinitialspace=True,
                low_memory=False,
            )[1:]

        def too_narrow(frame: pd.DataFrame) -> bool:
            return kind is not object and any(_is_cut_short(frame[at], kind) for at in names)

        wider = False
        with suppress(ValueError):  # a look at the first rows only saves time, and may end inside a cell
            wider = too_narrow(read_part(slice(self._begin, self._begin + _SAMPLE_LENGTH)))
        if wider:
            return self._read(numbers, decimal_mark, widening + 1)
        try:
            with ThreadPoolExecutor(usable_cores()) as pool:
                frame = pd.concat(pool.map(read_part, _parts(self._text, self._begin)), ignore_index=True)
        except pd.errors.ParserError:
            self._refuse_shape()
        except ValueError as error:
            raise _NotPlainError from error
        if _bytes(frame[spare]).view(np.uint8).any():
            self._refuse_shape()
        return self._read(numbers, decimal_mark, widening + 1) if too_narrow(frame) else frame

    def _refuse_shape(self) -> NoReturn:
        records, width = self._records(), len(self.header.titles)
        line = following = self.header.line + 1
        cause = 'a quotation mark is never closed; close it, or double it ("") inside a quoted name'
        try:
            for cells in records:
                line, following = following, self.header.line + records.line_num + 1
                if len(cells) > width + 1 or any(cells[width:]):
                    cause = (
                        f"there are {len(cells)} cells under a header of {width}; put quotes round any name "
                        f"or number that holds {self.header.separator!r}"
                    )
                    break
        except csv.Error:  # the open quotation runs on for longer than a cell may be
            line = following
        raise InputError(f"{self._path}, line {line}: {cause}.") from None

    def _records(self) -> Any:
        lines = io.StringIO(self._text[self._begin :])
        return csv.reader(lines, delimiter=self.header.separator, skipinitialspace=True)


def _parts(body: str, begin: int) -> Iterator[slice]:
    """Whole lines, for threads to share. A quoted cell may hold a line end, so quotes prevent cutting."""
    size = len(body) if body.find('"', begin) >= 0 else _PART_LENGTH
    while end := body.find("\n", begin + size) + 1:
        yield slice(begin, end)
        begin = end
    yield slice(begin, None)


def distinct_names(column: "pd.Series[Any]") -> tuple[Ints, list[str]]:
    """Each cell's choice among the distinct texts, trimmed, of a column that was read as bytes."""
    cells = _bytes(column)
    cells = cells.astype("S8" if cells.itemsize <= 8 else "S16", copy=False)
    head, *tails = cells.view(np.int64).reshape(len(cells), -1).T
    codes, distinct = pd.factorize(head * _SCRAMBLE, size_hint=2**16)
    for tail in tails:
        codes, distinct = pd.factorize(codes * len(cells) + pd.factorize(tail)[0])
    examples = np.empty(len(distinct), np.int64)
    examples[codes] = np.arange(len(cells))
    return codes, list(map(str.strip, b"\0".join(cells[examples].tolist()).decode().split("\0")))


def _is_cut_short(column: "pd.Series[Any]", kind: Any) -> bool:
    width = np.dtype(kind).itemsize
    return bool(_bytes(column).astype(kind, copy=False).view(np.uint8)[width - 1 :: width].any())


def _bytes(column: "pd.Series[Any]") -> np.ndarray:
    return np.ascontiguousarray(column.to_numpy(), bytes)
