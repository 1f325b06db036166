"""Checks on what users give beside a table of outcomes: the discount, the start and arrays of numbers."""

from collections.abc import Hashable, Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from tdlab.errors import InputError, check_number
from tdlab.support.arrays import Floats
from tdlab.support.labels import Labels, Numbering, as_key, quoted


def required_gamma(name: str, gamma: float | None) -> float:
    if gamma is None:
        raise InputError(f"{name} has no discount of its own; give one, such as gamma=0.99 (--gamma 0.99).")
    return gamma


def start_probabilities(name: str, states: Labels, start: object) -> Floats:
    """The probability of starting in each state.

    `start` is a state, a dict from states to probabilities, a list or set of equally likely states, or a
    NumPy array with a probability for every state.
    """
    if isinstance(start, np.ndarray) and start.ndim:
        return as_floats(f"{name}: start", start)
    number = Numbering("state", states)
    probabilities = np.zeros(len(states))
    for state, probability in named_starts(start).items():
        try:
            probabilities[number(state)] += probability
        except InputError as error:
            hint = (
                " For a probability for every state, give a NumPy array." if isinstance(start, list) else ""
            )
            raise InputError(f"{name}, start: {error}{hint}") from None
    return probabilities


def named_starts(start: Any) -> dict[Hashable, float]:
    """The probability of each state that `start` names."""
    if isinstance(start, Mapping) or (hasattr(start, "iloc") and start.ndim == 1):
        return {
            state: check_number(f"the probability of starting in state {quoted(state)}", probability, 0, 1)
            for state, probability in start.items()
        }
    if isinstance(start, set):
        start = sorted(start, key=repr)  # a set's own order changes from one process to the next
    states = [as_key(state) for state in start] if isinstance(start, list | range) else [as_key(start)]
    if len(set(states)) < len(states):
        raise InputError(
            "start lists a state twice; give different states, a dict from states to probabilities, "
            "or a NumPy array with a probability for every state."
        )
    if not states:
        raise InputError("start is empty; give at least one state.")
    return {state: 1 / len(states) for state in states}


def as_floats(what: str, values: ArrayLike) -> Floats:
    try:
        return np.asarray(values, np.float64)
    except (TypeError, ValueError, OverflowError) as error:
        raise InputError(f"{what} cannot be read as an array of numbers ({error}).") from None
