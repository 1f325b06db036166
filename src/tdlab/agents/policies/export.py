"""The columns and the JSON of an exported policy, for use without tdlab."""

import json
import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from tdlab.agents.features.tabular import Rows
from tdlab.support.arrays import Ints
from tdlab.support.labels import Labels, as_key, as_text
from tdlab.support.paired_labels import Paired

JSON_FORMAT = "tdlab policy 1"
STEPS_LEFT = "steps_left"
EXPORTED_ACTION = "exported_action"
"""A copy of `action`, by which reading tells an edit from a tie that was broken on export."""

LabelColumns = dict[str, tuple[Labels, Ints]]
"""By title: the labels, and each row's index among them, or -1 for none."""


def past_column(noun: str, ago: int) -> str:
    """The title of the column for the observation or action so many steps ago."""
    return f"{noun}_{ago}_ago" if ago else noun


def action_column(title: str, action: Any) -> str:
    return f"{title}[{as_text(action)}]"


def history_columns(rows: Rows) -> LabelColumns:
    """The parts of the rows' histories, oldest first."""
    columns = {}
    for ago, symbols in zip(reversed(range(rows.memory)), rows.histories.T, strict=True):
        action, seen = np.divmod(symbols, rows.empty + 1)
        if rows.remember_actions:
            columns[past_column("action", ago + 1)] = rows.actions, action - 1
        columns[past_column("observation", ago)] = rows.observations, np.where(seen == rows.empty, -1, seen)
    return columns


def bits_column(title: str) -> str:
    return f"{title}_bits"


def with_bits_apart(columns: LabelColumns) -> LabelColumns:
    """A column of (label, setting) becomes two."""
    apart: LabelColumns = {}
    for title, (labels, chosen) in columns.items():
        apart[title] = labels, chosen
        if isinstance(labels, Paired):
            setting, plain = np.where(chosen < 0, -1, np.divmod(chosen, len(labels.plain)))
            apart |= {title: (labels.plain, plain), bits_column(title): (range(2**labels.bits), setting)}
    return apart


def label_column(labels: Labels, chosen: Ints) -> np.ndarray:
    """A DataFrame's column of labels. Arrays become tuples, and -1 gives None."""
    if isinstance(labels, range) and chosen.min() >= 0:
        return labels.start + labels.step * chosen
    plain = (as_key(label) if isinstance(label, np.ndarray) else label for label in (*labels, None))
    return np.fromiter(plain, object)[chosen]


def table_json(rows: Rows, labelled: LabelColumns, numbers: Mapping[str, np.ndarray]) -> str:
    """One line for each row."""
    columns: dict[str, list[Any]] = {}
    for title, (labels, chosen) in labelled.items():
        names = [*map(as_json, labels), None]
        columns[title] = [names[number] for number in chosen.tolist()]
    columns |= {title: as_json(values) for title, values in numbers.items()}
    head = {"format": JSON_FORMAT, "memory": rows.memory, "actions": as_json(tuple(rows.actions))}
    lines = (json.dumps(dict(zip(columns, row, strict=True))) for row in zip(*columns.values(), strict=True))
    return json.dumps(head)[:-1] + ', "rows": [\n' + ",\n".join(lines) + "\n]}\n"


def as_json(value: Any) -> Any:
    """In strict JSON: tuples and arrays are lists, NaN is null, and an infinity or other object is text."""
    if isinstance(value, np.ndarray | np.generic):
        if value.dtype.kind in "biu" or (value.dtype.kind == "f" and np.isfinite(value).all()):
            return value.tolist()
        if value.dtype.kind == "f" and not np.isinf(value).any():
            return np.where(np.isnan(value), np.array(None), value).tolist()
        return as_json(value.tolist())
    if isinstance(value, list | tuple):
        return [as_json(item) for item in value]
    if isinstance(value, Mapping):
        return {as_text(name): as_json(item) for name, item in value.items()}
    if isinstance(value, float) and not math.isfinite(value):
        return None if math.isnan(value) else str(value)
    return value if value is None or isinstance(value, str | int | float) else as_text(value)
