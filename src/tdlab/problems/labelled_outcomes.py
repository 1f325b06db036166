"""Models from outcomes and starts that are given by name rather than by number."""

from collections.abc import Callable, Hashable, Iterable, Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from tdlab.errors import InputError, check_number
from tdlab.problems.build_model import build_model
from tdlab.problems.model import Model
from tdlab.support.arrays import Floats, Ints
from tdlab.support.labels import Labels, Numbering, as_key, quoted


def build_named_model(
    *,
    name: str,
    gamma: float | None,
    state: Iterable[Hashable],
    action: Iterable[Hashable],
    next_state: Iterable[Hashable],
    probability: ArrayLike = 1.0,
    reward: ArrayLike = 0.0,
    noise: ArrayLike = 0.0,
    terminated: ArrayLike = False,
    start: object = None,
    states: Iterable[Hashable] = (),
    place: Callable[[int], str] | None = None,
) -> Model:
    """As `build_model`, but the first three columns hold names, and `start` is as in `start_probabilities`.

    States are numbered as they first appear in `states`, then `state`, then `next_state`. Actions likewise.
    Where the names are just the numbers from 0 up, they keep their order. The default start is the
    first state to appear.
    """
    state_names, (listed, state_numbers, next_numbers) = _numbered(states, state, next_state)
    action_names, (action_numbers,) = _numbered(action)
    if len(state_numbers) == 0:
        raise InputError(f"{name} has no outcomes; give at least one.")
    first = int(listed[0] if len(listed) else state_numbers[0])
    return build_model(
        name=name,
        gamma=required_gamma(name, gamma),
        states=state_names,
        actions=action_names,
        state=state_numbers,
        action=action_numbers,
        next_state=next_numbers,
        probability=probability,
        reward=reward,
        noise=noise,
        terminated=terminated,
        start=first if start is None else start_probabilities(name, state_names, start),
        place=place,
    )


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


def _numbered(*columns: Iterable[Hashable]) -> tuple[Labels, list[Ints]]:
    """The names in the columns, and each column as numbers."""
    known: dict[Hashable, int] = {}
    numbered = [
        np.array([known.setdefault(name, len(known)) for name in names], np.int64) for names in columns
    ]
    labels = tuple(known)
    if all(isinstance(label, int | np.integer) and not isinstance(label, bool) for label in labels):
        in_order = range(len(labels))
        if all(int(label) in in_order for label in labels):  # type: ignore[call-overload]
            values = np.array(labels, np.int64)
            return in_order, [values[numbers] for numbers in numbered]
    return labels, numbered
