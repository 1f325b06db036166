"""Writing CSV in which no cell is a formula that a spreadsheet would run."""

import re
from typing import TYPE_CHECKING, Any

import numpy as np

from tdlab.support.labels import as_text

if TYPE_CHECKING:
    import pandas as pd

_FORMULA = re.compile(r"\s*[-+=@＝＋－＠]|[\t\r\n]")
_NEEDS_QUOTES = re.compile(r'[,"\r\n]')
_NUMBER = re.compile(r"[-+]?[0-9.]+(?:[eE][-+]?[0-9]+)?")
_ROWS_AT_ONCE = 100_000


def as_csv(table: "pd.DataFrame") -> str:
    """As pandas would write it, in a fraction of the time."""
    lines = [",".join(_quoted(as_cell(title)) for title in table.columns)]
    for first in range(0, len(table), _ROWS_AT_ONCE):
        columns = [_cells(column) for _, column in table.iloc[first : first + _ROWS_AT_ONCE].items()]
        lines.append("\n".join(map(",".join, zip(*columns, strict=True))))
    return "\n".join([*lines, ""])


def as_cell(label: Any) -> str:
    """A label as text, with an apostrophe before it if it could be a formula."""
    text = as_text(label)
    return f"'{text}" if _FORMULA.match(text) and not _NUMBER.fullmatch(text) else text


def _cells(column: "pd.Series[Any]") -> list[str]:
    """Most columns hold few values, so each is spelled once. What is missing is blank."""
    values = column.to_numpy()
    numeric = values.dtype.kind in "biuf"
    # By bits or by identity, since 0.0 equals -0.0, 1 equals True, and a label may have no hash.
    keys = values.view(f"u{values.itemsize}") if numeric else np.fromiter(map(id, values), np.uint64)
    _, examples, which = np.unique(keys, return_index=True, return_inverse=True)
    distinct = values[examples].tolist()
    texts = np.array(list(map(repr, distinct) if numeric else map(_quoted, map(as_cell, distinct))), object)
    cells: list[str] = np.where(column.isna(), "", texts[which]).tolist()
    return cells


def _quoted(text: str) -> str:
    return '"' + text.replace('"', '""') + '"' if _NEEDS_QUOTES.search(text) else text
