"""The values of a Gymnasium space, listed in a fixed order."""

import itertools
import math
from collections.abc import Iterable
from numbers import Real
from typing import Any

import numpy as np

from tdlab.errors import InputError, check_count
from tdlab.problems.live_environment import Box
from tdlab.support.labels import MAX_LISTED, Labels

_OTHER_WAY = {
    "observation": ", or give load a function observe= from an observation to its row",
    "action": "",
}


def labels_of(space: Any) -> Labels | Box:
    """Every value of a space, as an environment would give or take it, or the bounds of a Box.

    A whole number n stands for Discrete(n), and a Discrete space gives a range. The values of other spaces
    are in row-major order: the last part changes fastest, and a Dict's parts are in the space's own order.
    A Box of whole numbers is listed too, unless it has too many values.
    """
    if isinstance(space, Real):
        return range(check_count("the number of observations", space))
    from gymnasium import spaces

    if isinstance(space, spaces.Box) and (_bounds(space) is None or _size(space, "observation") > MAX_LISTED):
        return Box(tuple(map(float, space.low.flat)), tuple(map(float, space.high.flat)))
    return _listed(space, "observation")


def action_labels(space: Any) -> Labels:
    """As `labels_of`, for actions, which have to be discrete."""
    if isinstance(space, Real):
        return range(check_count("the number of actions", space))
    return _listed(space, "action")


def _listed(space: Any, noun: str) -> Labels:
    from gymnasium import spaces

    if isinstance(space, spaces.Discrete):
        return range(int(space.start), int(space.start) + int(space.n))
    if _size(space, noun) > MAX_LISTED:
        raise InputError(
            f"the {noun} space {space} has more than {MAX_LISTED:,} values, too many for a table; "
            f"wrap the environment so that it has fewer {noun}s{_OTHER_WAY[noun]}."
        )
    return tuple(_values(space))


def _size(space: Any, noun: str) -> float:
    """The number of values, as a float so that a huge space costs nothing to measure."""
    from gymnasium import spaces

    if isinstance(space, spaces.Tuple | spaces.Dict):
        parts = space.values() if isinstance(space, spaces.Dict) else space
        return math.prod(_size(part, noun) for part in parts)
    if isinstance(space, spaces.Discrete):
        return float(space.n)
    if (bounds := _bounds(space)) is not None:
        return math.prod(float(high) - float(low) + 1 for low, high in bounds)
    if isinstance(space, spaces.Box):
        wrapper = "DiscretizeAction" if noun == "action" else "FlattenObservation"
        kind = "actions are continuous" if noun == "action" else "observations have a continuous part"
        raise InputError(
            f"the {kind}, {space}; wrap the environment in gymnasium.wrappers.{wrapper}{_OTHER_WAY[noun]}."
        )
    raise InputError(
        f"the {noun} space is {space!r}; give a size, or a Discrete, MultiDiscrete, MultiBinary, Tuple "
        f"or Dict space{_OTHER_WAY[noun]}."
    )


def _bounds(space: Any) -> Iterable[tuple[int, int]] | None:
    """The least and greatest value of each entry, for a space of arrays of whole numbers."""
    from gymnasium import spaces

    if isinstance(space, spaces.MultiBinary):
        return itertools.repeat((0, 1), math.prod(space.shape))
    if isinstance(space, spaces.MultiDiscrete):
        starts, sizes = space.start.ravel().tolist(), space.nvec.ravel().tolist()
        return [(start, start + size - 1) for start, size in zip(starts, sizes, strict=True)]
    if isinstance(space, spaces.Box) and np.dtype(space.dtype).kind in "iub":
        return list(zip(map(int, space.low.flat), map(int, space.high.flat), strict=True))
    return None


def _values(space: Any) -> Iterable[Any]:
    from gymnasium import spaces

    if isinstance(space, spaces.Discrete):
        return _listed(space, "")
    if isinstance(space, spaces.Tuple):
        return itertools.product(*map(_values, space))
    if isinstance(space, spaces.Dict):
        choices = itertools.product(*map(_values, space.values()))
        return (dict(zip(space.keys(), choice, strict=True)) for choice in choices)
    entries = [range(low, high + 1) for low, high in _bounds(space) or ()]
    table = np.array(list(itertools.product(*entries)), space.dtype).reshape(-1, *space.shape)
    table.flags.writeable = False  # the same label is handed out again and again
    return table
