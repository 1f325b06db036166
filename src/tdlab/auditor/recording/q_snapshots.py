"""Copy and compare tables, however they are held: arrays, nested lists, dicts of rows or of pairs, frames."""

from collections import defaultdict
from collections.abc import Hashable, Iterable
from itertools import chain, compress, islice
from operator import ne
from typing import Any

import numpy as np

KeyPath = tuple[Hashable, ...]
"""The keys that lead to one entry. A pair used as one key counts as two."""

Changes = dict[KeyPath, tuple[float | None, float]]
"""Each entry's old value (None if it did not exist) and its new one."""

NUMBERS = (float, int, np.floating, np.integer)
_PLAIN_KEYS = {int, str, float, bool}
_LARGEST_ROW = 10_000
_MAX_ENTRIES = 20_000_000


def _is_frame(thing: object) -> bool:
    return type(thing).__name__ == "DataFrame"


def _size(thing: object) -> int:
    return thing.size if isinstance(thing, np.ndarray) else 0


def _depth(thing: Any, limit: int = 6) -> int:
    """How many keys lead to a number, going by the first entry. Negative if none do."""
    if isinstance(thing, NUMBERS):
        return 0
    if isinstance(thing, np.ndarray) and thing.dtype.kind in "fi":
        return thing.ndim if thing.size <= _MAX_ENTRIES else -99
    if isinstance(thing, defaultdict) and not thing:
        return 2
    if limit and isinstance(thing, dict) and thing:
        key, value = next(iter(thing.items()))
        return _depth(value, limit - 1) + (2 if isinstance(key, tuple) and isinstance(value, NUMBERS) else 1)
    if limit and isinstance(thing, list) and thing and _size(thing[0]) <= _LARGEST_ROW:
        return _depth(thing[0], limit - 1) + 1
    if hasattr(type(thing), "tolist") and not isinstance(thing, np.ndarray | np.generic):  # such as a tensor
        return getattr(thing, "ndim", 1) or -99
    return 2 if _is_frame(thing) else -99


def is_table(thing: object) -> bool:
    """Whether it could hold a number for each state and action."""
    return _depth(thing) >= 2


def is_flat(thing: object) -> bool:
    """Whether it holds numbers under single keys, as weights do, or a table with its pairs numbered."""
    return _depth(thing) == 1


def freeze(table: Any) -> Any:
    """A copy that later changes leave alone, and that compares quickly."""
    return np.array(table) if isinstance(table, np.ndarray) else _plain(table)


def _plain(thing: Any) -> Any:
    if type(thing) is np.ndarray:
        return thing.tolist()
    if isinstance(thing, dict):
        if isinstance(next(iter(thing.values()), 0), NUMBERS):
            return dict(thing)
        return {key: _plain(value) for key, value in thing.items()}
    if isinstance(thing, list):
        return thing[:] if not thing or isinstance(thing[0], NUMBERS) else [_plain(row) for row in thing]
    if _is_frame(thing):
        rows = zip(thing.index, thing.to_numpy().tolist(), strict=True)
        columns = list(thing.columns)
        return {key: dict(zip(columns, row, strict=True)) for key, row in rows}
    if hasattr(type(thing), "tolist"):
        return thing.tolist()
    return thing if isinstance(thing, NUMBERS) else None


def compare(old: Any, new: Any) -> Changes:
    """The entries that differ between two frozen tables."""
    if isinstance(old, np.ndarray) and isinstance(new, np.ndarray) and old.shape == new.shape:
        where = (old != new).nonzero()
        if not where[0].size:
            return {}
        paths = zip(*(axis.tolist() for axis in where), strict=True)
        pairs = zip(paths, old[where].tolist(), new[where].tolist(), strict=True)
        return {path: (before, after) for path, before, after in pairs if before == before}
    changes: Changes = {}
    if isinstance(old, dict | list) and isinstance(new, dict | list) and old == new:
        return changes
    _compare(_plain(old) if isinstance(old, np.ndarray) else old, new, (), changes)
    return changes


def _compare(old: Any, new: Any, path: KeyPath, changes: Changes) -> None:
    if isinstance(new, NUMBERS):
        if old is None or (isinstance(old, NUMBERS) and old == old):
            pair = len(path) == 1 and isinstance(path[0], tuple)
            changes[path[0] if pair else path] = (None if old is None else float(old), float(new))  # type: ignore[index]
    elif isinstance(new, np.ndarray):
        _compare(old, new.tolist(), path, changes)
    elif isinstance(new, dict | list):
        earlier = old if isinstance(old, dict) else dict(enumerate(old)) if isinstance(old, list) else {}
        for key in _differing(earlier, new if isinstance(new, dict) else dict(enumerate(new))):
            _compare(earlier.get(key), new[key], (*path, key), changes)


def _differing(old: dict[Any, Any], new: dict[Any, Any]) -> Iterable[Any]:
    # A large dict that has only grown is compared in order, with no look-ups.
    if len(old) > 50 and next(islice(new, len(old) - 1, None), None) == next(reversed(old)):
        return chain(compress(new, map(ne, new.values(), old.values())), islice(new, len(old), None))
    return [key for key, value in new.items() if old.get(key) != value]


def set_entry(table: Any, path: KeyPath, value: float) -> None:
    if _is_frame(table):
        table.loc[path] = value
    elif len(path) == 1 or isinstance(table, np.ndarray) or (isinstance(table, dict) and path in table):
        table[path if len(path) > 1 else path[0]] = value
    else:
        set_entry(table[path[0]], path[1:], value)


def entries(frozen: Any) -> dict[KeyPath, float]:
    """Every entry of a frozen table."""
    return {path: value for path, (_, value) in compare(None, frozen).items()}


def atoms(key: Any) -> KeyPath:
    """The parts of a key, so that `q[x, y]`, `q[(x, y)]` and `q[x][y]` all name one row."""
    if type(key) in _PLAIN_KEYS:
        return (key,)
    if isinstance(key, tuple | list):
        is_plain = _PLAIN_KEYS.issuperset(map(type, key))
        return tuple(key if is_plain else chain.from_iterable(map(atoms, key)))
    if isinstance(key, np.ndarray | np.generic):
        return atoms(key.tolist())
    return (key if isinstance(key, Hashable) else None,)
