"""From columns of outcomes to a checked `Model`. Every source of models comes through here."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from tdlab.errors import InputError, check_count, check_number
from tdlab.problems.grids.geometry import Grid
from tdlab.problems.model import Model, Outcomes, Starts
from tdlab.support.arrays import Bools, Floats, Ints, check_fits
from tdlab.support.labels import Labels, quoted

SUM_TOLERANCE = 1e-5
"""Probabilities that add up to 1 within this are rescaled, since tables are saved with few digits."""
LARGEST_REWARD = 1e100
_PEAK_BYTES_PER_OUTCOME = 200
_PEAK_BYTES_PER_PAIR = 24


def build_model(
    *,
    name: str,
    gamma: float,
    states: Labels,
    actions: Labels,
    state: ArrayLike,
    action: ArrayLike,
    next_state: ArrayLike,
    probability: ArrayLike = 1.0,
    reward: ArrayLike = 0.0,
    noise: ArrayLike = 0.0,
    terminated: ArrayLike = False,
    start: int | Floats | Starts = 0,
    observations: Labels | None = None,
    observation: ArrayLike | None = None,
    time_limit: int | None = None,
    grid: Grid | None = None,
    notes: tuple[str, ...] = (),
    costs: bool = False,
    place: Callable[[int], str] | None = None,
) -> Model:
    """Check a table of outcomes, given as columns of numbers in any order, and make its model.

    A scalar stands for a whole column. A state with no outcomes is terminal. `start` is a state's number
    or a probability for each state; with hidden state that means that nothing is seen at first, and
    `Starts` says what is. `place` names the origin of an entry for messages, as in "stock.csv, line 14".
    """
    place = place or (lambda entry: name)
    hidden = observations is not None
    if len(states) == 0 or len(actions) == 0:
        raise InputError(f"{name} has no {'actions' if len(states) else 'states'}; give at least one.")
    check_fits(
        f"{name}, with {len(states):,} states and {len(actions):,} actions,",
        len(states) * len(actions) * _PEAK_BYTES_PER_PAIR,
        "use fewer, for instance by giving the same names to the actions of different states",
    )
    columns = np.broadcast_arrays(
        _indices(name, "state", state, states) * len(actions) + _indices(name, "action", action, actions),
        without_negative_zeros(probability),
        np.asarray(next_state, np.int64),
        np.asarray(next_state if observation is None else observation, np.int64),
        np.asarray(reward, np.float64),
        np.asarray(noise, np.float64),
        np.asarray(terminated, np.bool_),
    )
    model = Model(
        name=name,
        gamma=check_number("gamma", gamma, 0, 1),
        states=states,
        actions=actions,
        observations=states if observations is None else observations,
        hidden=hidden,
        outcomes=Outcomes(*(column.ravel() for column in columns)),
        starts=build_starts(name, states, start, None if observations is None else len(observations)),
        time_limit=None if time_limit is None else check_count("the time limit", time_limit),
        grid=grid,
        notes=notes,
        costs=costs,
    )
    model = replace(model, outcomes=_checked_outcomes(model, place))
    if hidden:
        _check_legal_actions_are_visible(model)
    return model


def check_model_fits(name: str, n_outcomes: int, remedy: str) -> None:
    """Refuse a model that could not be built in the free memory. Call it before making the columns."""
    check_fits(f"{name}, with {n_outcomes:,} outcomes,", n_outcomes * _PEAK_BYTES_PER_OUTCOME, remedy)


def is_far_from_one(total: Any) -> Any:
    return np.abs(total - 1) > SUM_TOLERANCE * (1 + 1e-9)


def without_negative_zeros(probability: ArrayLike) -> Floats:
    """1 - 0.9 - 0.1 is meant as 0."""
    values = np.asarray(probability, np.float64)
    return np.where((values < 0) & (values > -1e-13), 0.0, values) if (values < 0).any() else values


def unless_rounding(total: Any) -> Floats:
    """What to divide probabilities by. A sum off only by rounding gives 1, so rebuilding changes no bit."""
    return np.where(np.abs(total - 1) < 1e-13, 1.0, total)


def absorbing_states(n_states: int, state: Ints, next_state: Ints, reward: Floats) -> Bools:
    """The states that no outcome leaves or pays in. They are how matrices and files end an episode."""
    absorbing = np.ones(n_states, np.bool_)
    absorbing[state[(next_state != state) | (reward != 0)]] = False
    return absorbing


def _indices(name: str, noun: str, column: ArrayLike, labels: Labels) -> Ints:
    numbers = np.asarray(column, np.int64)
    wrong = numbers[(numbers < 0) | (numbers >= len(labels))]
    if len(wrong):
        raise InputError(f"{name}: there is no {noun} {wrong[0]}; give a number from 0 to {len(labels) - 1}.")
    return numbers


def _checked_outcomes(model: Model, place: Callable[[int], str]) -> Outcomes:
    table = model.outcomes

    def refuse(wrong: Bools, message: Callable[[int, str], str]) -> None:
        if wrong.any():
            entry = int(wrong.argmax())
            raise InputError(f"{place(entry)}: {message(entry, model.describe_pair(table.pair[entry]))}")

    def refuse_outside(noun: str, column: Any, low: float, high: float, slack: float = 0) -> None:
        refuse(
            ~((column >= low) & (column <= high + slack)),
            lambda entry, pair: (
                f"{noun} for {pair} is {column[entry]:.10g}; give a number from {low:.10g} to {high:.10g}."
            ),
        )

    refuse_outside("a next state", table.next_state, 0, model.n_states - 1)
    refuse_outside("an observation", table.observation, 0, model.n_observations - 1)
    refuse_outside("a probability", table.probability, 0, 1, SUM_TOLERANCE)
    refuse_outside("a reward", table.reward, -LARGEST_REWARD, LARGEST_REWARD)
    refuse_outside("the reward noise", table.noise, 0, LARGEST_REWARD)

    total = np.bincount(table.pair, table.probability)
    refuse(
        is_far_from_one(total)[table.pair],
        lambda entry, pair: f"the probabilities for {pair} add up to {total[table.pair[entry]]:.8g}, not 1.",
    )
    acts = np.zeros(model.n_states, np.bool_)
    acts[table.pair // model.n_actions] = True
    refuse(
        ~acts[table.next_state] & ~table.terminated & (table.probability > 0),
        lambda entry, pair: (
            f"{pair} leads to state {quoted(model.states[table.next_state[entry]])}, which has no actions; "
            "check its spelling, give it actions, or mark this outcome as terminated."
        ),
    )
    table = table._replace(probability=table.probability / unless_rounding(total)[table.pair])
    # Joining also copies, so that the model shares no memory with the caller's columns.
    columns = zip(table, _terminal_outcomes(model, ~acts), strict=True)
    return _sorted(Outcomes._make(np.concatenate(parts) for parts in columns))


def _sorted(table: Outcomes) -> Outcomes:
    """The outcomes that can happen, in the order of their pairs."""
    if table.probability.all() and (table.pair[:-1] <= table.pair[1:]).all():
        return table
    kept = np.flatnonzero(table.probability > 0)
    order = kept[np.argsort(table.pair[kept], kind="stable")]
    return Outcomes._make(column[order] for column in table)


def _terminal_outcomes(model: Model, terminal: Bools) -> Outcomes:
    check_model_fits(model.name, int(terminal.sum()) * model.n_actions, "join its terminal states into one")
    pair = np.flatnonzero(np.repeat(terminal, model.n_actions))
    state = pair // model.n_actions
    seen_in = np.arange(model.n_states)
    if model.hidden:
        seen_in[:] = 0
        seen_in[model.outcomes.next_state] = model.outcomes.observation
    zero = np.zeros(len(pair))
    return Outcomes(pair, zero + 1, state, seen_in[state], zero, zero, zero == 0)


def build_starts(
    name: str, states: Labels, start: int | Floats | Starts, empty_symbol: int | None = None
) -> Starts:
    if not isinstance(start, Starts):
        if np.ndim(start) == 0:
            state, probability = np.array([check_count("start", start, 0, len(states) - 1)]), np.ones(1)
        else:
            state, probability = np.arange(len(states)), without_negative_zeros(start)
            if probability.shape != state.shape:
                raise InputError(
                    f"{name}: start has {probability.size:,} entries; "
                    f"give one for each of the {len(states):,} states."
                )
        start = Starts(
            probability, state, state if empty_symbol is None else np.full_like(state, empty_symbol)
        )
    wrong = ~(start.probability >= 0)
    if wrong.any():
        entry = wrong.argmax()
        raise InputError(
            f"{name}: the probability of starting in state {quoted(states[start.state[entry]])} is "
            f"{start.probability[entry]:g}; give a number from 0 to 1."
        )
    total = start.probability.sum()
    if is_far_from_one(total):
        raise InputError(f"{name}: the start probabilities add up to {total:.8g}, not 1.")
    kept = start.probability > 0
    probability = start.probability[kept] / unless_rounding(total)
    return Starts(probability, start.state[kept].astype(np.int64), start.observation[kept].astype(np.int64))


def _check_legal_actions_are_visible(model: Model) -> None:
    """An agent chooses by what it sees, so states that look alike must allow the same actions."""
    if model.legal.all():
        return
    goes_on = ~model.outcomes.terminated
    state = np.concatenate([model.outcomes.next_state[goes_on], model.starts.state])
    observation = np.concatenate([model.outcomes.observation[goes_on], model.starts.observation])
    example = np.zeros(model.n_observations + 1, np.int64)
    example[observation] = state
    _, kind = np.unique(model.legal, axis=0, return_inverse=True)
    differs = kind[state] != kind[example[observation]]
    if differs.any():
        one, other = state[differs.argmax()], example[observation[differs.argmax()]]
        raise InputError(
            f"{model.name}: states {quoted(model.states[one])} and {quoted(model.states[other])} "
            "can look alike but allow different actions; give them the same actions or different "
            "observations."
        )
