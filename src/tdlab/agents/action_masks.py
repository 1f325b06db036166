"""The legal actions of a step, as users give them."""

from collections.abc import Set
from functools import reduce
from typing import Any

import numpy as np

from tdlab.errors import InputError
from tdlab.support.arrays import Bools
from tdlab.support.labels import Labels, Numbering


def as_mask(legal: Any, actions: Labels, from_info: bool = False) -> Bools:
    """One flag for each action, from a mask like Gymnasium's or from the legal actions themselves.

    With two actions, [1, 0] could be either, unless it is known to come from `info["action_mask"]`.
    """
    if isinstance(legal, tuple) and legal and all(isinstance(part, np.ndarray) for part in legal):
        legal = reduce(np.multiply.outer, legal).ravel()  # one mask for each part of an action
    if isinstance(legal, np.ndarray) and legal.dtype.char in "?b":
        if legal.shape != (len(actions),):
            raise _neither(legal, actions)
        mask: Bools = legal != 0
    else:
        mask = _from_items(legal, actions, from_info)
    if not np.count_nonzero(mask):
        raise InputError(f"legal is {legal!r}, which allows no action; allow one, or end the episode.")
    return mask


def _from_items(legal: Any, actions: Labels, from_info: bool) -> Bools:
    try:
        items = list(legal.tolist() if isinstance(legal, np.ndarray) else legal)
    except TypeError:
        raise _neither(legal, actions) from None
    flags = len(items) == len(actions) and all(np.isscalar(item) and item in (0, 1) for item in items)
    if flags and not isinstance(legal, Set | range):
        numbers = not any(isinstance(item, bool | np.bool_) for item in items)
        if numbers and not from_info and actions == range(2) and items[0] != items[1]:
            raise InputError(
                f"legal is {legal!r}, which may be a mask or both actions; give booleans or a set."
            )
        return np.array(items, np.bool_)
    mask = np.zeros(len(actions), np.bool_)
    mask[list(map(Numbering("action", actions), items))] = True
    if mask.sum() < len(items):
        raise _neither(legal, actions)
    return mask


def _neither(legal: Any, actions: Labels) -> InputError:
    return InputError(f"legal is {legal!r}; give a mask of {len(actions)} flags, or a set of actions.")
