"""The header and the cells of a delimited file, a workbook, a Parquet file or a DataFrame."""

import csv
import io
import os
import warnings
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple, NoReturn

import numpy as np
import pandas as pd

from tdlab.errors import InputError
from tdlab.formats.csv.cell_parsing import decimal_marks
from tdlab.formats.csv.headers import MAX_TITLE_LINES, SEVERAL, Columns, Header, find_header
from tdlab.formats.text_decoding import read_text
from tdlab.support.arrays import check_fits
from tdlab.support.files import PathLike, reading

Source = PathLike | pd.DataFrame
_SAMPLE_ROWS = 200
_BLOCK = 2**17
_MEMORY_PER_PACKED_BYTE = 50


class Cells(NamedTuple):
    frame: pd.DataFrame
    """A row for each record below the header, blank ones included."""
    titles: list[str]
    positions: dict[str, list[int]]
    """The columns of each role."""
    place: Callable[[int], str]
    """Where a record is, for messages."""
    decimal: str | None = None
    """The decimal mark, if it is known."""
    notes: tuple[str, ...] = ()


def as_source(source: Any) -> Source:
    """A dict of columns, as D4RL gives, and a list of records count as DataFrames."""
    if isinstance(source, str | os.PathLike | pd.DataFrame):
        return source
    try:
        if isinstance(source, Mapping):
            source = {
                title: list(column) if np.ndim(column) > 1 else column for title, column in source.items()
            }
        return pd.DataFrame(source)
    except (TypeError, ValueError) as error:
        raise InputError(
            f"this {type(source).__name__} is not a table ({error}); give a file or a DataFrame."
        ) from None


def read_cells(
    source: Source, name: str, columns: Columns, encoding: str | None, decimal: str | None, sheet: str | None
) -> Cells:
    if decimal not in (None, ".", ","):
        raise InputError(f"decimal is {decimal!r}; give '.' or ','.")
    kind = "" if isinstance(source, pd.DataFrame) else Path(source).suffix.lower()
    if sheet is not None and kind not in (".xlsx", ".xlsm"):
        raise InputError(f"{name} is not an .xlsx workbook; leave out sheet.")
    if isinstance(source, pd.DataFrame):
        cells = _from_frame(source, name, columns)
    elif kind in (".xlsx", ".xlsm"):
        cells = _from_workbook(source, columns, sheet)
    elif kind == ".parquet":
        with _opened(source) as file:
            frame = pd.read_parquet(file)
        cells = _from_frame(frame, name, columns)
    else:
        return _from_text(source, columns, encoding, decimal)
    return cells._replace(decimal=decimal)


def _from_frame(frame: pd.DataFrame, name: str, columns: Columns) -> Cells:
    if isinstance(frame.index, pd.DatetimeIndex) and not frame.index.name:
        has_time = any(columns.role(str(title)) == "time" for title in frame.columns)
        frame = frame if has_time else frame.rename_axis("time")
    if all(level and level not in frame.columns for level in frame.index.names):
        frame = frame.reset_index()
    titles = [str(title) for title in frame.columns]
    return Cells(frame, titles, columns.locate(name, titles), lambda at: f"{name}, row {frame.index[at]}")


def _from_workbook(path: PathLike, columns: Columns, sheet: str | None) -> Cells:
    """The one sheet that has the header, unless `sheet` names it."""
    with _opened(path) as file:
        sheets = pd.read_excel(
            file, None, header=None, dtype=object, keep_default_na=False, na_values=[""], engine="openpyxl"
        )
    headers = {}
    for name, frame in sheets.items():
        rows = frame.head(MAX_TITLE_LINES + 1).fillna("").map(str).to_numpy().tolist() or [[]]
        scores = [columns.count_roles(row) for row in rows]
        at = next((at for at, score in enumerate(scores) if score[0]), scores.index(max(scores)))
        headers[name] = scores[at], at, rows[at]
    fitting = [name for name, (score, _, _) in headers.items() if score[0]]
    if len(fitting) > 1 if sheet is None else str(sheet) not in sheets:
        raise InputError(
            f"{path} has the sheets {', '.join(map(repr, sheets))}; name one with sheet= (--sheet)."
        )
    name = max(headers, key=lambda name: headers[name][0]) if sheet is None else str(sheet)
    _, at, titles = headers[name]
    place = f"{path}, sheet {name!r}, row"
    positions = columns.locate(f"{place} {at + 1}", titles)
    frame = sheets[name].iloc[at + 1 :].infer_objects()
    return Cells(frame, titles, positions, lambda record: f"{place} {at + 2 + record}")


@contextmanager
def _opened(path: PathLike) -> Iterator[Any]:
    """Open a file for one of pandas' engines, each of which has errors of its own."""
    with reading(path) as file, file.open("rb") as stream:
        check_fits(f"reading {path}", _MEMORY_PER_PACKED_BYTE * file.stat().st_size, "give a smaller file")
        try:
            yield stream
        except ImportError:
            raise InputError(f"reading {path} needs an engine; pip install 'tdlab[data]'.") from None
        except Exception as error:
            raise InputError(
                f"{path} is not a whole {file.suffix} file ({error}); save it again, or as CSV."
            ) from None


def _from_text(path: PathLike, columns: Columns, encoding: str | None, decimal: str | None) -> Cells:
    text, notes = read_text(path, encoding)
    if "\0" in text:
        raise InputError(f"{path} is not plain text; save it as 'CSV UTF-8'.")
    header = find_header(text, columns)
    positions = columns.locate(f"{path}, line {header.line}", header.titles)
    content, width = text.encode(), len(header.titles)
    numbers = [at for role, (at, *_) in positions.items() if columns.is_number(role)]
    sample: list[list[str]] = []
    with suppress(csv.Error):
        sample += islice(_records(content, header), _SAMPLE_ROWS)
    marks = decimal_marks(row[at] for row in sample for at in numbers if at < len(row))
    decimal = decimal or (marks.pop() if len(marks) == 1 else None)

    def read(as_text: list[int]) -> pd.DataFrame:
        return pd.read_csv(
            _body(content, header),
            sep=header.separator,
            decimal=decimal or ".",
            names=range(width + 1),  # with room for a stray separator
            dtype=dict.fromkeys(as_text, object),
            keep_default_na=False,
            na_values=[""],
            skip_blank_lines=False,
            skipinitialspace=True,
        )

    # Names stay as typed, and so does 1.250 until the decimal mark is known. Plain integers lose nothing
    # by being read as numbers, which is several times faster.
    typed = [at for role in SEVERAL if role != "time" for at in positions.get(role, ())]
    typed += [] if decimal else numbers
    whole = {at for at in typed if all(row[at].isdigit() for row in sample if at < len(row))}
    try:
        with warnings.catch_warnings(action="ignore", category=pd.errors.DtypeWarning):
            frame = read([at for at in typed if at not in whole])
            if whole and (
                _has_padded_integer(content, header) or any(frame[at].dtype != int for at in whole)
            ):
                frame = read(typed)
    except pd.errors.ParserError:
        _refuse_shape(path, content, header)
    if frame[width].notna().any() or any(len(row) > width + 1 for row in sample):
        _refuse_shape(path, content, header)

    def place(record: int) -> str:
        """A quoted cell may span lines, so they have to be counted."""
        records = _records(content, header)
        with suppress(csv.Error):
            next(islice(records, record, record), None)
        return f"{path}, line {header.line + records.line_num + 1}"

    return Cells(frame, header.titles, positions, place, decimal, notes)


def _body(content: bytes, header: Header) -> io.BytesIO:
    body = io.BytesIO(content)
    for _ in range(header.line):
        body.readline()
    return body


def _records(content: bytes, header: Header) -> Any:
    return csv.reader(
        map(bytes.decode, _body(content, header)), delimiter=header.separator, skipinitialspace=True
    )


def _has_padded_integer(content: bytes, header: Header) -> bool:
    """Whether a cell may be such as 007 or +7. A regular expression would take longer than the parsing."""
    codes = np.frombuffer(content, np.uint8)
    for first in range(0, len(codes), _BLOCK):
        block = codes[first : first + _BLOCK + 2]
        opens = (block[:-2] <= ord('"')) | (block[:-2] == ord(header.separator))
        if (opens & (block[1:-1] == ord("0")) & (block[2:] - ord("0") < 10)).any():
            return True
    return b"+" in content


def _refuse_shape(path: PathLike, content: bytes, header: Header) -> NoReturn:
    records, width = _records(content, header), len(header.titles)
    line = following = header.line + 1
    cause = 'a quotation mark is never closed; close it, or double it ("") inside a quoted name'
    try:
        for cells in records:
            line, following = following, header.line + records.line_num + 1
            if len(cells) > width + 1 or any(cells[width:]):
                cause = (
                    f"there are {len(cells)} cells under a header of {width}; put quotes round any name "
                    f"or number that holds {header.separator!r}"
                )
                break
    except csv.Error:  # the open quotation runs on for longer than a cell may be
        line = following
    raise InputError(f"{path}, line {line}: {cause}.") from None
