"""Many observations at once: an array or a list of them, a Series, or the rows of a DataFrame."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from tdlab.errors import InputError
from tdlab.support.arrays import Ints
from tdlab.support.labels import Labels, as_key

_USUAL_TITLES = ("observation", "state")


def by_titles(observation: Any, labels: Labels) -> Any:
    """One observation from a dict or a DataFrame's row that has the columns that it was learned on."""
    titles = getattr(labels, "titles", ())
    is_record = hasattr(observation, "keys") and not hasattr(observation, "columns")
    if titles and is_record and all(title in observation for title in titles):
        parts = tuple(observation[title] for title in titles)
        return parts if len(parts) > 1 else parts[0]
    return observation


def as_batch(observations: Any, labels: Labels) -> list[Any] | None:
    """The observations in a batch, or None for a single one. A batch has one more axis than a label."""
    if hasattr(observations, "columns"):
        return _rows(observations, labels)
    if isinstance(observations, tuple) or not (isinstance(observations, list) or np.ndim(observations) > 0):
        return None
    items = observations.tolist() if hasattr(observations, "tolist") else list(observations)
    if items and _depth(by_titles(items[0], labels)) != _depth(labels[0]):
        return None
    return items


def like(observations: Any, actions: Sequence[Any] | Labels, chosen: Ints) -> Any:
    """The chosen actions: a Series for pandas, a list for a list, and otherwise an array."""
    kinds = {type(action) for action in actions}
    names = np.array(actions) if kinds in ({int}, {float}) else np.fromiter(actions, object)
    if hasattr(observations, "iloc"):
        import pandas as pd

        return pd.Series(names[chosen], observations.index, name="action")
    return names[chosen].tolist() if isinstance(observations, list) else names[chosen]


def legal_for_each(legal: Any, count: int) -> list[Any]:
    """A batch takes one mask or set for all its observations, or one for each."""
    each = legal.to_numpy() if hasattr(legal, "iloc") else legal
    listed = isinstance(each, list) or np.ndim(each) > 0
    if not (listed and len(each) and isinstance(each[0], np.ndarray | list | set | frozenset)):
        return [legal] * count
    if len(each) != count:
        raise InputError(f"legal has {len(each):,} rows; give one for each of the {count:,} observations.")
    return list(each)


def _rows(frame: Any, labels: Labels) -> list[Any]:
    example = labels[0] if isinstance(labels[0], Mapping) else as_key(labels[0])
    titles = list(example if isinstance(example, Mapping) else getattr(labels, "titles", ()))
    if missing := [title for title in titles if title not in frame.columns]:
        raise InputError(f"the DataFrame has no column {missing[0]!r}; give {', '.join(map(repr, titles))}.")
    titles = titles or [title for title in _USUAL_TITLES if title in frame.columns][:1]
    if not titles and frame.shape[1] != (width := len(example) if isinstance(example, tuple) else 1):
        raise InputError(
            f"the DataFrame has {frame.shape[1]} columns, and an observation has {width}; "
            "give just those, in their order, or a column 'observation'."
        )
    columns = [column.tolist() for _, column in (frame[titles] if titles else frame).items()]
    if isinstance(example, Mapping):
        return [dict(zip(titles, row, strict=True)) for row in zip(*columns, strict=True)]
    return columns[0] if len(columns) == 1 else list(zip(*columns, strict=True))


def _depth(label: Any) -> int:
    if isinstance(label, np.ndarray):
        return label.ndim
    return 1 + _depth(label[0]) if isinstance(label, list | tuple) and len(label) else 0
