"""Cutting a log's continuous columns into bins, whose names are intervals such as "[10, 20)"."""

from collections.abc import Mapping, Sequence
from itertools import pairwise
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd

from tdlab.errors import InputError, check_count
from tdlab.formats.csv import cell_parsing
from tdlab.formats.csv.typed_columns import Named, Sheet
from tdlab.support.arrays import Floats
from tdlab.support.labels import bin_name

_MAX_LEVELS = 30
"""A column with no more values than this is never cut unasked."""
_STEPS_PER_LEVEL = 20
_STEPS_PER_BIN = 300
_MAX_BINS = 10


class Bins:
    """Gives the names in a column, as `Sheet.names_at` does, but cuts the column if it is continuous."""

    def __init__(self, sheet: Sheet, given: Any) -> None:
        self._sheet = sheet
        positions = {sheet.titles[at]: at for role in ("state", "action") for at in sheet.positions[role]}
        if given is not None and not isinstance(given, Mapping):
            given = dict.fromkeys((sheet.titles[at] for at in sheet.positions["state"]), given)
        if unknown := [title for title in given or () if title not in positions]:
            raise InputError(
                f"bins has {unknown[0]!r}, which is no column of the state or the action; "
                f"give any of {', '.join(map(repr, positions))}."
            )
        self._wanted = {positions[title]: bins for title, bins in (given or {}).items()}
        found = [at for at in positions.values() if at not in self._wanted and self._is_continuous(at)]
        count = (len(sheet) / _STEPS_PER_BIN) ** (1 / len(sheet.positions["state"]))
        self._wanted |= dict.fromkeys(found, int(np.clip(count, 2, _MAX_BINS)))
        self.edges: dict[str, list[float]] = {}
        """By title, the edges between the bins."""
        self.values: dict[int, Floats] = {}
        """By position, the numbers of each column that was cut."""

    def __call__(self, positions: Sequence[int]) -> Named:
        sheet, first = self._sheet, positions[0]
        if self._wanted.get(first) is None:
            return sheet.names_at(positions)
        values = [sheet.numbers_at(at) for at in positions]
        title, self.values[first] = sheet.titles[first], values[0]
        edges = self.edges[title] = _edges(title, self._wanted[first], values[0])
        if isinstance(self._wanted[first], Integral):
            sheet.remarks.append(
                f"{title!r} was cut into bins of about equal counts. "
                f"To repeat or change them, give bins={{{title!r}: {edges}}} (--bins)."
            )
        names = tuple(bin_name(*ends) for ends in pairwise([-np.inf, *edges, np.inf]))
        return names, [np.where(np.isnan(v), -1, np.searchsorted(edges, v, "right")) for v in values]

    def _is_continuous(self, at: int) -> bool:
        """Whole numbers may only name things, so they are never cut unasked."""
        cells = self._sheet.distinct(at)[1][:-1]
        if len(cells) <= max(_MAX_LEVELS, len(self._sheet) / _STEPS_PER_LEVEL):
            return False
        values = np.array([cell_parsing.number(cell, ".") for cell in cells[:1000]])
        return bool(np.isfinite(values).all() and (values != values.round()).any())


def _edges(title: str, wanted: Any, values: Floats) -> list[float]:
    if isinstance(wanted, Integral):
        count = check_count(f"bins for {title!r}", wanted, 2, 10_000)
        quantiles = np.quantile(values, np.arange(1, count) / count)
        spread = float(np.ptp(quantiles) or np.ptp(values) or 1)
        edges = pd.unique(quantiles.round(2 - int(np.floor(np.log10(spread / count * 3)))) + 0.0)
        return [float(edge) for edge in edges if edge > values.min()]
    try:
        edges = np.array(wanted, np.float64)
    except (TypeError, ValueError):
        edges = np.zeros(0)
    if edges.ndim != 1 or not len(edges) or not (np.diff(edges, prepend=-np.inf)[1:] > 0).all():
        raise InputError(f"bins for {title!r} is {wanted!r}; give a count, or a list of rising edges.")
    return [float(edge) for edge in edges if np.isfinite(edge)]
