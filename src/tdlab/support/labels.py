"""The user's own names for states, observations and actions."""

import re
import unicodedata
from bisect import bisect_right
from collections.abc import Hashable, Mapping, Sequence
from contextlib import suppress
from copy import deepcopy
from functools import cached_property
from typing import Any

import numpy as np

from tdlab.errors import InputError

Labels = Sequence[Any]
"""One name for each item: a `range` where items are only numbered, otherwise a tuple."""

MAX_NUMBERED = 20_000_000
"""The most states, observations or actions that a file or a simulator may declare by their number."""
MAX_LISTED = 2_000_000
"""The most values with several parts, since each takes an object of its own."""

_PLAIN = frozenset([int, str, float])
_BIN = re.compile(r"\[(-inf|[-+.e0-9]+), (inf|[-+.e0-9]+)\)")


class Titled(tuple[Any, ...]):
    """Labels that came from a table, with the titles of their columns."""

    titles: tuple[str, ...]


def with_titles(labels: Labels, titles: Sequence[str]) -> Titled:
    titled = Titled(labels)
    titled.titles = tuple(titles)
    return titled


def as_key(label: Any) -> Hashable:
    """The hashable form of a label, the same for an array, a list and a tuple of equal items."""
    if type(label) in _PLAIN:
        return label  # type: ignore[no-any-return]
    if isinstance(label, (list, tuple)):
        return tuple(map(as_key, label))
    if isinstance(label, np.ndarray | np.generic):
        return as_key(label.tolist())
    if isinstance(label, Mapping):
        return frozenset([(name, as_key(item)) for name, item in label.items()])
    key: Hashable = label
    return key


def as_text(label: Any) -> str:
    """A label as it is shown in a table or a file."""
    if type(label) in _PLAIN:
        return str(label)
    if isinstance(label, np.ndarray):
        return as_text(label.tolist())
    if isinstance(label, (list, tuple)):
        return f"({', '.join(map(as_text, label))})"
    if isinstance(label, Mapping):
        return "{" + ", ".join(f"{name}: {as_text(item)}" for name, item in label.items()) + "}"
    return str(label)


def bin_name(low: float, high: float) -> str:
    """The label of the numbers from `low` up to, but not including, `high`."""
    return f"[{float(low)!r}, {float(high)!r})".replace(".0,", ",").replace(".0)", ")")


def own_copy(label: Any) -> Any:
    """A label to hand to users' code, which may change an array or a dict in place."""
    return deepcopy(label) if isinstance(label, (np.ndarray, dict, list, tuple)) else label


def quoted(label: Any) -> str:
    """A label as it is shown in a message."""
    return repr(str(label)) if isinstance(label, str) else as_text(label)


class Numbering:
    """Finds the number of a label.

    Files and command lines hold only text, so 3 and "3" name the same thing unless both exist. A number
    finds the bin that holds it.
    """

    def __init__(self, noun: str, labels: Labels) -> None:
        self._noun = noun
        self._labels = labels
        self._numbers: dict[Hashable, int] = {}
        if not isinstance(labels, range):
            self._numbers = {as_key(label): number for number, label in enumerate(labels)}

    def __call__(self, label: Any) -> int:
        try:
            key = as_key(label)
            if isinstance(self._labels, range):
                # Only an int is found in a range without a search through all of it.
                whole = int(key)  # type: ignore[call-overload]
                if whole == key or str(whole) == key:
                    return self._labels.index(whole)
            elif key in self._numbers:
                return self._numbers[key]
            else:
                return self._by_text[_composed(self._binned(key) if self.bins else label)]
        except (KeyError, TypeError, ValueError, OverflowError):
            pass
        shown = ", ".join(quoted(item) for item in self._labels[:8])
        more = f", ... ({len(self._labels):,} in all)" if len(self._labels) > 8 else ""
        raise InputError(f"there is no {self._noun} {quoted(label)}; give one of {shown}{more}.")

    @cached_property
    def bins(self) -> dict[int, list[tuple[float, float, str]]]:
        """For each part of the labels that is a bin: the ends and the name of each, in order."""
        bins = {}
        for part, example in enumerate(_parts(self._labels[0])):
            if isinstance(example, str) and _BIN.fullmatch(example):
                with suppress(TypeError, ValueError, IndexError):  # the other labels are not bins
                    found: Any = map(_BIN.fullmatch, {_parts(label)[part] for label in self._labels})
                    bins[part] = sorted((float(ends[1]), float(ends[2]), ends[0]) for ends in found)
        return bins

    def _binned(self, key: Any) -> Any:
        parts = list(_parts(key))
        for part, bins in self.bins.items():
            if part < len(parts) and isinstance(value := parts[part], int | float):
                low, high, name = bins[bisect_right(bins, value, key=lambda ends: ends[0]) - 1]
                parts[part] = name if low <= value < high else value
        return tuple(parts) if isinstance(key, tuple) else parts[0]

    @cached_property
    def _by_text(self) -> dict[str, int]:
        return {_composed(item): number for number, item in enumerate(self._labels)}


def _parts(label: Any) -> tuple[Any, ...]:
    return label if isinstance(label, tuple) else (label,)


def _composed(label: Any) -> str:
    """An accent may be typed as part of its letter or after it."""
    return unicodedata.normalize("NFC", as_text(label))
