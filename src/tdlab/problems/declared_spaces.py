"""The `observations` and `actions` that a user declares beside code, and the check of what it then gives."""

import itertools
import math
from numbers import Real
from reprlib import repr as brief
from typing import Any, NamedTuple

import numpy as np

from tdlab.errors import InputError, check_count
from tdlab.problems.live_environment import Box
from tdlab.support.arrays import Floats
from tdlab.support.labels import MAX_LISTED, MAX_NUMBERED, Labels, as_key, as_text

MAX_ACTIONS = 1000


class Ranges(NamedTuple):
    """What each number of an observation may be, both ends included."""

    low: Floats
    high: Floats
    discrete: bool

    def refusal(self, described: str, seen: Any) -> InputError:
        spans = ", ".join(f"{first:.15g} to {last:.15g}" for first, last in zip(*self[:2], strict=True))
        return InputError(
            f"{described} gave the observation {as_text(seen):.200}, but observations are "
            f"{'whole' if self.discrete else 'finite'} numbers in ({spans:.200}); keep it within that, or "
            "change `observations`."
        )


class ObservationCheck:
    """Turns what Python code observes into a label or a point, as compiled code does."""

    def __init__(self, observations: Labels | Box, ranges: Ranges, described: str) -> None:
        self._ranges, self._described = ranges, described
        self._single = isinstance(observations, range)
        self._bounds = list(zip(ranges.low.tolist(), ranges.high.tolist(), strict=True))

    def __call__(self, seen: Any, last: bool) -> Any:
        """Nothing is learned from an episode's `last` observation, so that one is moved into range."""
        try:
            numbers = _numbers(seen)
            inside = [
                min(number, high) if number > low else low
                for number, (low, high) in zip(numbers, self._bounds, strict=True)
            ]
            if self._ranges.discrete:
                inside = list(map(math.floor, inside))
        except (TypeError, ValueError, OverflowError):
            raise self._ranges.refusal(self._described, seen) from None
        if not last and (inside != numbers or not math.isfinite(sum(inside))):
            raise self._ranges.refusal(self._described, seen)
        if self._single:
            return inside[0]
        return tuple(inside) if self._ranges.discrete else np.array(inside, float)


def _numbers(value: Any) -> list[Any]:
    if isinstance(value, int | float):
        return [value]
    if isinstance(value, tuple | list):
        return [number for part in value for number in _numbers(part)]
    return list(np.ravel(value).tolist())


def declared_actions(given: Any) -> Labels:
    if isinstance(given, Real):
        return range(check_count("actions", given, high=MAX_ACTIONS))
    try:
        actions = () if isinstance(given, str) or len(given) > MAX_ACTIONS else tuple(map(as_key, given))
        names = all(isinstance(action, str) for action in actions)
        table = np.array(actions)
    except (TypeError, ValueError):
        actions, names, table = (), False, np.zeros(0)
    numbers = table.dtype.kind in "bif" and table.ndim <= 2 and table.size and np.isfinite(table).all()
    if not actions or len(set(actions)) < len(actions) or not (names or numbers):
        raise InputError(
            f"actions is {brief(given)}; give their number, or a list of up to {MAX_ACTIONS:,} different "
            "numbers, names or tuples of numbers."
        )
    return given if isinstance(given, range) else tuple(map(as_key, table))


def declared_observations(given: Any) -> tuple[Labels | Box, Ranges]:
    single = not isinstance(given, list | tuple | np.ndarray)
    parts = [
        range(check_count("a size in observations", part)) if isinstance(part, Real) else part
        for part in ([given] if single else given)
    ]
    bounds = [_bounds(part) for part in parts]
    if not bounds or None in bounds:
        raise InputError(
            f"observations is {brief(given)}; give their number, a list of sizes or ranges such as "
            "[4, range(-2, 3)], or a list of bounds such as [(0.0, 1.0), (-math.inf, math.inf)]."
        )
    low, high = np.array(bounds, np.float64).T.copy()
    if not all(isinstance(part, range) for part in parts):
        return Box(tuple(low.tolist()), tuple(high.tolist())), Ranges(low, high, False)
    count, most = math.prod(map(len, parts)), MAX_NUMBERED if single else MAX_LISTED
    if count > most:
        raise InputError(
            f"observations {brief(given)} makes {count:,} rows; keep to {most:,}, or give (low, high) for "
            "each number to have them tile coded."
        )
    return parts[0] if single else tuple(itertools.product(*parts)), Ranges(low, high, True)


def _bounds(part: Any) -> tuple[float, float] | None:
    match part.tolist() if isinstance(part, np.ndarray) else part:
        case range(step=1) if part:
            return part[0], part[-1]
        case [Real() as low, Real() as high] if low < high and not isinstance(part, range):
            return float(low), float(high)
    return None
