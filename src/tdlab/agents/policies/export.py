"""A policy as a table, CSV or JSON, for use without tdlab."""

import json
import math
import re
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from tdlab.agents.features.tabular import Rows
from tdlab.support.arrays import Ints
from tdlab.support.labels import Labels, as_key, as_text

if TYPE_CHECKING:
    import pandas as pd

    from tdlab.agents.policies.linear_policy import TilePolicy
    from tdlab.agents.policies.tabular_policy import Policy

JSON_FORMAT = "tdlab policy 1"
_FORMULA = re.compile(r"\s*[-+=@＝＋－＠]|[\t\r\n]")
_NEEDS_QUOTES = re.compile(r'[,"\r\n]')
_ROWS_AT_ONCE = 100_000
_NUMBER = re.compile(r"[-+]?[0-9.]+(?:[eE][-+]?[0-9]+)?")


def past_column(noun: str, ago: int) -> str:
    """The title of the column for the observation or action so many steps ago."""
    return f"{noun}_{ago}_ago" if ago else noun


def history_columns(rows: Rows) -> dict[str, tuple[Labels, Ints]]:
    """The parts of the rows' histories, oldest first: the names, and each row's choice; -1 for none."""
    columns = {}
    for ago, symbols in zip(reversed(range(rows.memory)), rows.histories.T, strict=True):
        action, seen = np.divmod(symbols, rows.empty + 1)
        if rows.remember_actions:
            columns[past_column("action", ago + 1)] = rows.actions, action - 1
        columns[past_column("observation", ago)] = rows.observations, np.where(seen == rows.empty, -1, seen)
    return columns


def label_column(labels: Labels, chosen: Ints) -> np.ndarray:
    """A DataFrame's column of labels. Arrays become tuples, and -1 gives None."""
    if isinstance(labels, range) and chosen.min() >= 0:
        return labels.start + labels.step * chosen
    plain = (as_key(label) if isinstance(label, np.ndarray) else label for label in (*labels, None))
    return np.fromiter(plain, object)[chosen]


def policy_table(policy: "Policy") -> "pd.DataFrame":
    import pandas as pd

    columns = {title: label_column(*choice) for title, choice in _named_columns(policy).items()}
    columns |= _visit_columns(policy)
    for title, values in (("probability", policy.probabilities), ("q", policy.q)):
        for number, action in enumerate(policy.rows.actions if values is not None else ()):
            columns[action_column(title, action)] = np.asarray(values)[:, number]
    return pd.DataFrame(columns)


def action_column(title: str, action: Any) -> str:
    return f"{title}[{as_text(action)}]"


def as_csv(table: "pd.DataFrame") -> str:
    """As pandas would write it, in a fraction of the time, and with no cell that a spreadsheet would run."""
    lines = [",".join(map(_quoted, table.columns))]
    for first in range(0, len(table), _ROWS_AT_ONCE):
        columns = [_cells(column) for _, column in table.iloc[first : first + _ROWS_AT_ONCE].items()]
        lines.append("\n".join(map(",".join, zip(*columns, strict=True))))
    return "\n".join([*lines, ""])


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


def as_cell(label: Any) -> str:
    """A label as text that a spreadsheet will not run."""
    text = as_text(label)
    return f"'{text}" if _FORMULA.match(text) and not _NUMBER.fullmatch(text) else text


def policy_json(policy: "Policy") -> str:
    columns: dict[str, list[Any]] = {}
    for title, (labels, chosen) in _named_columns(policy).items():
        names = [*map(as_json, labels), None]
        columns[title] = [names[number] for number in chosen.tolist()]
    columns |= {title: values.tolist() for title, values in _visit_columns(policy).items()}
    columns["probabilities"] = as_json(policy.probabilities)
    if policy.q is not None:
        columns["q"] = as_json(policy.q)
    head = {
        "format": JSON_FORMAT,
        "memory": policy.rows.memory,
        "actions": as_json(tuple(policy.rows.actions)),
    }
    rows = (json.dumps(dict(zip(columns, row, strict=True))) for row in zip(*columns.values(), strict=True))
    return json.dumps(head)[:-1] + ', "rows": [\n' + ",\n".join(rows) + "\n]}\n"


def tile_policy_json(policy: "TilePolicy") -> str:
    """All that is needed to find an observation's tiles and add up their weights."""
    coder, dimensions = policy.coder, policy.coder.tiling.dimensions.array
    content = {
        "format": "tdlab tile policy 1",
        "actions": tuple(coder.actions),
        "epsilon": policy.epsilon,
        "temperature": policy.temperature,
        "tilings": coder.tilings,
        "hashed": coder.hashed,
        "dimensions": [
            dict(zip(dimensions.dtype.names or (), values, strict=True)) for values in dimensions.tolist()
        ],
        "weights": policy.weights,
        "visited": None if policy.visits is None else policy.visits.any(axis=1),
    }
    return json.dumps(as_json(content)) + "\n"


def as_json(value: Any) -> Any:
    """In strict JSON: tuples and arrays are lists, NaN is null, and an infinity or other object is text."""
    if isinstance(value, np.ndarray | np.generic):
        if value.dtype.kind in "biu" or (value.dtype.kind == "f" and not np.isinf(value).any()):
            return (np.where(np.isnan(value), None, value) if np.isnan(value).any() else value).tolist()  # type: ignore[call-overload]
        return as_json(value.tolist())
    if isinstance(value, list | tuple):
        return [as_json(item) for item in value]
    if isinstance(value, Mapping):
        return {as_text(name): as_json(item) for name, item in value.items()}
    if isinstance(value, float) and not math.isfinite(value):
        return None if math.isnan(value) else str(value)
    return value if value is None or isinstance(value, str | int | float) else as_text(value)


def _named_columns(policy: "Policy") -> dict[str, tuple[Labels, Ints]]:
    return history_columns(policy.rows) | {
        "action": (policy.rows.actions, policy.probabilities.argmax(axis=1))
    }


def _visit_columns(policy: "Policy") -> dict[str, np.ndarray]:
    return (
        {} if policy.visits is None else {"visited": ~policy.unvisited, "visits": policy.visits.sum(axis=1)}
    )
