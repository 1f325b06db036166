"""Matching the names in a policy's table to a problem's own, however they were typed."""

from typing import Any

import numpy as np

from tdlab.agents.features.tabular import EMPTY
from tdlab.agents.policies.export import bits_column
from tdlab.errors import InputError
from tdlab.formats.csv.typed_columns import Sheet
from tdlab.support.arrays import Ints
from tdlab.support.csv_writer import as_cell
from tdlab.support.labels import Labels, Numbering
from tdlab.support.paired_labels import Paired

OTHERWISE = "*"
"""The state that stands for all that are not listed."""
BLANK, UNLISTED = -1, -2
"""The numbers of an empty cell and of `OTHERWISE`."""


def label_numbers(sheet: Sheet, column: str, noun: str, labels: Labels) -> Ints:
    """The number of each cell's label, which may be typed in another case, or without its spaces."""
    if isinstance(labels, Paired):
        plain = label_numbers(sheet, column, noun, labels.plain)
        title = bits_column(column.replace("state", "observation"))
        if title not in sheet:
            raise InputError(f"{sheet.source} has memory bits, but no column {title!r}; add it.")
        sheet.require(title, unless=plain < 0)
        setting = label_numbers(sheet, title, "setting", range(2**labels.bits))
        return np.where(plain < 0, plain, plain + len(labels.plain) * setting)
    names, (codes,) = sheet.names(column)
    number_of = Numbering(noun, labels)
    typed: dict[str, list[int]] = {}
    numbers = []
    for code, name in enumerate(names):
        try:
            numbers.append(number_of(name))
        except InputError as error:
            typed = typed or _spellings(labels, noun)
            if len(meant := typed.get(_loosely(name), [])) != 1:
                sheet.refuse(int((codes == code).argmax()), str(error))
            numbers += meant
    return np.array([*numbers, BLANK])[codes]


def _spellings(labels: Labels, noun: str) -> dict[str, list[int]]:
    typed: dict[str, list[int]] = {}
    for number, label in enumerate(labels):
        typed.setdefault(_loosely(label), []).append(number)
    return {_loosely(OTHERWISE): [UNLISTED], EMPTY: [BLANK]} | typed if noun == "state" else typed


def _loosely(label: Any) -> str:
    if isinstance(label, tuple) and {*map(str, label)} == {OTHERWISE}:
        return OTHERWISE
    return "".join(as_cell(label).casefold().split())


def with_others(labels: Labels, names: list[Any], noun: str) -> Labels:
    """The labels, and then those of `names` that match none."""
    known, others = _spellings(labels, noun), []
    for name in names:
        if (spelling := _loosely(name)) not in known:
            known[spelling] = []
            others.append(name)
    return (*labels, *others)
