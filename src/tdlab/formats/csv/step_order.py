"""Putting a log's rows in order: by unit and episode, and then by time."""

import math
import re
import warnings

import numpy as np
import pandas as pd
from pandas.tseries.api import guess_datetime_format

from tdlab.errors import InputError
from tdlab.formats.csv import cell_parsing
from tdlab.formats.csv.headers import column_option
from tdlab.formats.csv.typed_columns import Sheet, joint_codes
from tdlab.formats.csv.unused_columns import refuse_if_unused_fits
from tdlab.support.arrays import Bools, Floats, Ints

_SAMPLE = 50_000
_DATE = re.compile(r"\d{4}-\d\d-\d\d.*|\d\d?[./-]\d\d?[./-]\d{4}.*")


class StepOrder:
    """`order` lists the rows. `unit` and `record` number each row's unit, and its episode within that."""

    def __init__(self, sheet: Sheet, state: Ints, action: Ints, ends: Bools) -> None:
        self._sheet = sheet
        self._state = state
        self._action = action
        self._ends = ends
        self.unit = self._codes("unit")
        self.record = joint_codes(self.unit, self._codes("episode"))[0] if "episode" in sheet else self.unit
        self.order = grouped = np.argsort(self.record, kind="stable")
        if "time" in sheet:
            self._sort_by_time()
        self._check_guess("time", grouped, self.record)
        self._check_guess("unit", np.arange(len(sheet)), np.zeros(len(sheet), np.int64))
        refuse_if_unused_fits(sheet, "time", self._could_be_time)
        refuse_if_unused_fits(sheet, "unit", self._could_be_unit)

    def _codes(self, role: str) -> Ints:
        if role not in self._sheet:
            return np.zeros(len(self._sheet), np.int64)
        self._sheet.require(role)
        return joint_codes(*(self._sheet.names_at([at])[1][0] for at in self._sheet.positions[role]))[0]

    def _sort_by_time(self) -> None:
        sheet, order = self._sheet, self.order
        sheet.require("time", f"fill it in, or keep the rows' order with {column_option('time', None)}")
        columns = [_times(sheet, at) for at in sheet.positions["time"]]
        time = columns[0]
        for column in columns[1:]:
            time = _ranks(time) * float(len(time)) + _ranks(column)
        same = np.diff(self.record[order]) == 0
        change = np.diff(time[order])[same]
        if (change > 0).all():
            return
        by_time = np.lexsort((time, self.record))
        tied = same & (np.diff(time[by_time]) == 0)
        titles = " and ".join(repr(sheet.titles[at]) for at in sheet.positions["time"])
        falls = (change < 0) & ~self._ends[order][:-1][same]
        if tied.any():

            def separates(at: int) -> bool:
                codes = sheet.distinct(at)[0]
                return codes.max() < len(codes) / 2 and not _repeats(self.record, _ranks(time), codes)

            refuse_if_unused_fits(sheet, "unit", separates)
        # Each episode may have a clock of its own, and a date may have several steps.
        if not falls.any():
            return
        if tied.any():
            sheet.refuse(
                int(by_time[tied.argmax() + 1]),
                f"the rows are not in order of {titles}, and this one's time is another's too; put the "
                f"oldest first, name a column that tells them apart: {column_option('unit', 'TITLE')}, "
                f"or keep the rows' order with {column_option('time', None)}.",
            )
        if len(columns) > 1 and "time" not in sheet.columns.given and not (change < 0).all():
            raise InputError(
                f"{sheet.source}: the columns {titles} could each give the time; "
                f"choose, as in {column_option('time', sheet.title('time'))}."
            )
        self.order = by_time
        sheet.remarks.append(f"The rows were sorted by {titles}.")

    def _check_guess(self, role: str, order: Ints, record: Ints) -> None:
        """A column 'time' may be a duration, and 'customer' a class. Going by it would shuffle the steps."""
        sheet = self._sheet
        if role not in sheet or role in sheet.columns.given or np.array_equal(order, self.order):
            return
        is_reversed = np.array_equal(order[::-1], self.order)
        if not is_reversed and self._is_clearly_better((order, record), (self.order, self.record)):
            title = sheet.title(role)
            raise InputError(
                f"{sheet.source}: the steps follow one another better as they stand than by "
                f"{title!r}. If that is the {role}, give {column_option(role, title)}; "
                f"if not, {column_option(role, None)}."
            )

    def _could_be_time(self, at: int) -> bool:
        """Numbers that only fall, or dates that do not only rise."""
        sheet, series = self._sheet, self._sheet.series(at)
        is_date = series.dtype.kind == "M" or _DATE.fullmatch(str(series.iloc[0]))
        if sheet.blank(at).any() or not (is_date or series.dtype.kind in "iuf"):
            return False
        same = (np.diff(self.record[self.order]) == 0) & ~self._ends[self.order][:-1]
        try:
            change = np.diff(_times(sheet, at)[self.order])[same]
        except InputError:
            return True
        return bool((change < 0).any() and (is_date or (change < 0).all()))

    def _could_be_unit(self, at: int) -> bool:
        """A column whose values each take one block of rows, or by which the steps follow on better."""
        codes, cells = self._sheet.distinct(at)
        if not 2 < len(cells) <= len(codes) / 2 + 1:
            return False
        order = self.order
        changes = np.diff(codes[order]) != 0
        if np.count_nonzero(np.diff(codes)) == len(cells) - 2:
            return bool((changes & (np.diff(self.record[order]) == 0) & ~self._ends[order][:-1]).any())
        if "episode" in self._sheet:
            return False
        state, column = self._state[:_SAMPLE], codes[:_SAMPLE]
        kinds = len(joint_codes(state, column)[1])
        if kinds in (len(np.unique(state)), len(np.unique(column))):  # it describes the state
            return False
        regrouped = order[np.argsort(codes[order], kind="stable")]
        return self._is_clearly_better((regrouped, codes), (order, self.record))

    def _is_clearly_better(self, one: tuple[Ints, Ints], other: tuple[Ints, Ints]) -> bool:
        noise = 1 / math.sqrt(min(len(self._sheet), _SAMPLE))
        return self._entropy(*one) + noise < 0.8 * self._entropy(*other)

    def _entropy(self, order: Ints, record: Ints) -> float:
        """H(S′ | S, A), if the rows follow one another in this order within each record."""
        order = order[:_SAMPLE]
        linked = (np.diff(record[order]) == 0) & ~self._ends[order[:-1]]
        before, after = order[:-1][linked], order[1:][linked]
        if len(before) < 20:
            return np.nan
        pair = joint_codes(self._state[before], self._action[before])[0]
        transition = joint_codes(pair, self._state[after])[0]
        return float(np.log(np.bincount(pair)[pair] / np.bincount(transition)[transition]).mean())


def _ranks(values: Floats) -> Ints:
    return np.unique(values, return_inverse=True)[1]


def _repeats(*columns: Ints) -> bool:
    return len(joint_codes(*columns)[1]) < len(columns[0])


def _times(sheet: Sheet, at: int) -> Floats:
    """Numbers that are in the order of a column's numbers, dates or times of day."""
    series = sheet.series(at)
    if series.dtype.kind in "iuf":
        return sheet.numbers_at(at)
    if series.dtype.kind in "Mm":
        return np.asarray(series.rank(method="dense"), np.float64)
    codes, cells = sheet.distinct(at)
    texts = pd.Series([str(cell) for cell in cells[:-1]], dtype=object)
    if np.isfinite([cell_parsing.number(text, ".") for text in texts.head(100)]).all():
        return sheet.numbers_at(at)
    with warnings.catch_warnings(action="ignore"):  # pandas warns of each order that it does not expect
        guesses = [guess_datetime_format(texts[0], dayfirst=first) for first in (False, True)]
        formats = ["ISO8601"] if re.match(r"\d{4}-", texts[0]) else list(filter(None, guesses))
        readings = [pd.to_datetime(texts, format=form, errors="coerce", utc=True) for form in formats]
        if not any(reading.notna().all() for reading in readings):
            readings += [
                pd.to_datetime(texts, format="mixed", dayfirst=first, errors="coerce", utc=True)
                for first in (False, True)
                if not re.fullmatch(r"\d\d?/\d\d?/\d{4}.*", texts[0])
            ]
    ranks = [reading.rank(method="dense").to_numpy() for reading in readings if reading.notna().all()]
    if ranks and all(np.array_equal(other, ranks[0]) for other in ranks):
        return np.asarray(ranks[0][codes], np.float64)
    wrong = 0 if ranks else int(max(readings, key=pd.Series.count).isna().argmax())
    fault = "whose day and month could be either way round" if ranks else "which is no number or date"
    raise InputError(
        f"{sheet.place(int((codes == wrong).argmax()))}: the time is {texts[wrong][:40]!r}, {fault}; "
        f"write it as 2024-02-01, or keep the rows' order with {column_option('time', None)}."
    )
