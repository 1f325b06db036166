"""Hiding the state of an MDP behind what an agent can sense."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from tdlab.errors import InputError, call, check_number, suggestion
from tdlab.problems import Problem
from tdlab.problems.build_model import build_model, check_model_fits, is_far_from_one
from tdlab.problems.labelled_outcomes import as_floats
from tdlab.problems.model import Model, Starts
from tdlab.support.arrays import Floats, Ints
from tdlab.support.labels import Labels, Numbering, as_key, quoted
from tdlab.support.ragged import spread

_COMPASS = {
    "N": (-1, 0),
    "NE": (-1, 1),
    "E": (0, 1),
    "SE": (1, 1),
    "S": (1, 0),
    "SW": (1, -1),
    "W": (0, -1),
    "NW": (-1, -1),
}
WALL_SENSORS = {"walls": tuple(_COMPASS), "walls-4": ("N", "E", "S", "W")}

_Sensor = tuple[Labels, Ints, Ints, Floats]
"""The observations' names, then columns sorted by state: state, observation, probability."""


def observe(model: Problem, how: Any) -> Model:
    """The same problem for an agent that sees an observation of each state in place of the state.

    `how` is a function or a dict from a state to its observation, or a list with one for each state. A
    noisy observation is a dict from observations to probabilities; a (states, observations) NumPy array gives
    all the probabilities at once. On a grid, "walls" senses which of the eight neighbouring cells are
    blocked, and "walls-4" which of the four.
    """
    if not isinstance(model, Model):
        raise InputError(
            f"observe needs a table of outcomes, and {model.name} has none; "
            "give observe where the environment is loaded, or to the Simulator."
        )
    model = model.fully_observed()
    names, state, observation, probability = _sensor(model, how)
    indptr = np.searchsorted(state, np.arange(model.n_states + 1))
    table = model.outcomes
    check_model_fits(model.name, int(np.diff(indptr)[table.next_state].sum()), "give fewer observations")
    outcome, seen = spread(indptr, table.next_state)
    start, first_seen = spread(indptr, model.starts.state)
    hidden = build_model(
        name=model.name,
        gamma=model.gamma,
        states=model.states,
        actions=model.actions,
        observations=names,
        state=table.pair[outcome] // model.n_actions,
        action=table.pair[outcome] % model.n_actions,
        next_state=state[seen],
        observation=observation[seen],
        probability=table.probability[outcome] * probability[seen],
        reward=table.reward[outcome],
        noise=table.noise[outcome],
        terminated=table.terminated[outcome],
        start=Starts(
            model.starts.probability[start] * probability[first_seen],
            state[first_seen],
            observation[first_seen],
        ),
    )
    return replace(hidden, time_limit=model.time_limit, grid=model.grid, notes=model.notes, costs=model.costs)


def _sensor(model: Model, how: Any) -> _Sensor:
    if isinstance(how, str):
        return _named(model, _walls(model, how))
    if isinstance(how, np.ndarray) and how.ndim == 2:
        return _from_probabilities(model, as_floats("observe", how))
    if isinstance(how, Mapping):
        return _named(model, _in_state_order(model, how))
    if callable(how):
        return _named(model, call("observe", lambda: [how(state) for state in model.states]))
    if isinstance(how, Sequence) or (isinstance(how, np.ndarray) and how.ndim == 1):
        if len(how) != model.n_states:
            raise InputError(
                f"observe has {len(how):,} entries; give one for each of the {model.n_states:,} states."
            )
        return _named(model, list(how))
    raise InputError(f"observe is {how!r}; give 'walls', or a function, dict or array over the states.")


def _walls(model: Model, kind: str) -> list[str]:
    """Each state's blocked directions, such as "N+NE+E", or "open". A goal is seen as "goal"."""
    if kind not in WALL_SENSORS:
        raise InputError(
            f"observe is {kind!r}{suggestion(kind, WALL_SENSORS)}; give 'walls' (eight neighbours), "
            "'walls-4', or a function, dict or array over the states."
        )
    if model.grid is None:
        raise InputError(
            f"{model.name} is not a grid, so it has no walls to sense; give observe a function, dict or "
            "array over the states."
        )
    directions, cells = WALL_SENSORS[kind], model.grid.states
    blocked = np.pad(cells < 0, 1, constant_values=True)
    rows, columns = np.nonzero(cells >= 0)
    pattern = np.zeros(len(rows), np.int64)
    for bit, direction in enumerate(directions):
        down, right = _COMPASS[direction]
        pattern += blocked[rows + 1 + down, columns + 1 + right] * (1 << bit)
    names = [
        "+".join(direction for bit, direction in enumerate(directions) if number >> bit & 1) or "open"
        for number in range(1 << len(directions))
    ]
    sensed = np.full(model.n_states, len(names))
    sensed[cells[rows, columns]] = np.where(model.grid.goals[rows, columns], len(names), pattern)
    names.append("goal")
    return [names[number] for number in sensed.tolist()]


def _in_state_order(model: Model, how: Mapping[Any, Any]) -> list[Any]:
    """A state in which the agent never acts may be left out, and is then seen as "end"."""
    number = Numbering("state", model.states)
    try:
        given = {number(state): seen for state, seen in how.items()}
    except InputError as error:
        raise InputError(f"observe: {error}") from None
    return [given.get(state, None if acts else "end") for state, acts in enumerate(model.reachable)]


def _named(model: Model, sensed: Sequence[Any]) -> _Sensor:
    """Observations are numbered as they first appear."""
    numbers: dict[Hashable, int] = {}
    entries = []
    for state, seen in enumerate(sensed):
        for name, probability in seen.items() if isinstance(seen, Mapping) else [(seen, 1.0)]:
            if name is None or not isinstance(key := as_key(name), Hashable):
                raise InputError(
                    f"observe gives {name!r} for state {quoted(model.states[state])}; "
                    "give it an observation: a name, a number or a tuple."
                )
            if not isinstance(probability, float):
                probability = check_number(f"observe: the probability of {quoted(name)}", probability, 0, 1)
            entries.append((state, numbers.setdefault(key, len(numbers)), probability))
    states, observations, probabilities = np.array(entries).reshape(-1, 3).T
    return _checked(
        model, tuple(numbers), states.astype(np.int64), observations.astype(np.int64), probabilities
    )


def _from_probabilities(model: Model, probabilities: Floats) -> _Sensor:
    if len(probabilities) != model.n_states:
        raise InputError(
            f"observe has shape {probabilities.shape}; give a row of probabilities for each of the "
            f"{model.n_states:,} states."
        )
    state, observation = np.nonzero(probabilities)
    return _checked(
        model, range(probabilities.shape[1]), state, observation, probabilities[state, observation]
    )


def _checked(model: Model, names: Labels, state: Ints, observation: Ints, probability: Floats) -> _Sensor:
    if (wrong := ~(probability >= 0)).any():
        entry = wrong.argmax()
        raise InputError(
            f"observe: the probability of {quoted(names[observation[entry]])} in state "
            f"{quoted(model.states[state[entry]])} is {probability[entry]:g}; give a number from 0 to 1."
        )
    total = np.bincount(state, probability, model.n_states)
    if (wrong := is_far_from_one(total)).any():
        raise InputError(
            f"observe: the probabilities in state {quoted(model.states[int(wrong.argmax())])} add up to "
            f"{total[wrong.argmax()]:.8g}, not 1."
        )
    return names, state, observation, probability / total[state]
