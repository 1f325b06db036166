"""Models from transition and reward arrays: dense, sparse or labelled."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from scipy import sparse

from tdlab.errors import InputError
from tdlab.formats import labelled_arrays as arrays
from tdlab.formats.labelled_arrays import LAYOUTS, aligned, is_labelled, is_sparse
from tdlab.formats.rounded_probabilities import undo_rounding
from tdlab.formats.terminal_states import pays_on_leaving
from tdlab.problems.build_model import absorbing_states, build_model, check_model_fits, without_negative_zeros
from tdlab.problems.labelled_outcomes import as_floats, required_gamma, start_probabilities
from tdlab.problems.model import Model
from tdlab.support.arrays import Bools, Floats, Ints
from tdlab.support.labels import Labels, Numbering, quoted


def from_arrays(
    transitions: Any,
    rewards: Any,
    gamma: float | None = None,
    *,
    start: object = None,
    terminal: Any = (),
    terminal_rewards: bool | None = None,
    states: Iterable[Any] | None = None,
    actions: Iterable[Any] | None = None,
    layout: str = "ASS",
    name: str = "arrays",
) -> Model:
    """The model in which `transitions[action][state, next_state]` is a probability.

    `layout` may instead be "SAS" or "SSA". `rewards` has the shape (S,), by the state acted in, or (S, A),
    or that of `transitions`. A row of zeros, or a reward of -inf, is an illegal pair. Entering a state in
    `terminal` ends the episode, as does entering one that can only loop and pay nothing. `states` and
    `actions` give names, and DataFrames and Series go by their labels.
    """
    gamma, layout = required_gamma(name, gamma), arrays.checked_layout(layout)
    what = f"{name}: transitions"
    labels, matrices = arrays.by_action(what, transitions, layout)
    if hasattr(rewards, "to_pandas") and rewards.ndim < 3:
        rewards = rewards.to_pandas()
    axes = [axis for matrix in matrices if is_labelled(matrix) for axis in matrix.axes]
    by_state, by_action = (*rewards.axes, None)[:2] if is_labelled(rewards) else (None, None)
    states = arrays.names_from(f"{name}: states", matrices[0].shape[0], states, *axes, by_state)
    if by_action is not None and set(by_action) == set(states) != set(by_state):  # type: ignore[arg-type]
        rewards, by_action = rewards.T, by_state
    actions = arrays.names_from(f"{name}: actions", len(matrices), actions, labels, by_action)
    matrices = _in_order(what, labels, matrices, states, actions)
    sizes = [matrix.nnz if is_sparse(matrix) else np.count_nonzero(matrix) for matrix in matrices]
    check_model_fits(name, int(sum(sizes)), "drop the smallest probabilities")

    declared = _declared_terminal(name, states, terminal)
    state, action, next_state, probability = _entries(matrices, declared)
    reward = _rewards(f"{name}: rewards", rewards, layout, states, actions, (state, action, next_state))
    pair = state * len(actions) + action
    kept = np.bincount(pair, reward == -np.inf)[pair] == 0
    paying = pays_on_leaving(name, states, declared, state[kept], reward[kept], terminal_rewards)
    ends = declared & ~paying
    kept &= ~ends[state]
    state = state[kept]
    action = action[kept]
    next_state = next_state[kept]
    reward = reward[kept]
    probability, notes = undo_rounding(probability[kept], pair[kept])
    _check_rows_exist(name, states, ends, state, next_state)
    if layout != "ASS" or len(states) == len(actions) > 1:
        notes += (f"The transitions were read as {LAYOUTS[layout]}; layout= gives another order.",)
    return build_model(
        name=name,
        gamma=gamma,
        states=states,
        actions=actions,
        state=state,
        action=action,
        next_state=next_state,
        probability=probability,
        reward=reward,
        terminated=paying[state] | absorbing_states(len(states), state, next_state, reward)[next_state],
        start=0 if start is None else start_probabilities(name, states, start),
        notes=notes,
    )


def _in_order(what: str, labels: Any, matrices: list[Any], states: Labels, actions: Labels) -> list[Any]:
    order = range(len(matrices)) if labels is None else arrays.order_of(what, "action", labels, actions)
    return [aligned(what, matrices[at], state=states, next_state=states) for at in order]


def _entries(matrices: list[Any], terminal: Bools) -> tuple[Ints, Ints, Ints, Floats]:
    """State, action, next state and probability. A terminal state with no row stays where it is."""
    entries = [sparse.coo_array(matrix) for matrix in matrices]
    state = np.concatenate([entry.row for entry in entries]).astype(np.int64)
    next_state = np.concatenate([entry.col for entry in entries]).astype(np.int64)
    action = np.repeat(np.arange(len(entries)), [entry.nnz for entry in entries])
    probability = without_negative_zeros(np.concatenate([entry.data for entry in entries]))
    kept = probability != 0
    idle = terminal & (np.bincount(state[kept], minlength=len(terminal)) == 0)
    stays, by = np.nonzero(np.outer(idle, np.ones(len(entries), np.bool_)))
    return (
        np.append(state[kept], stays),
        np.append(action[kept], by),
        np.append(next_state[kept], stays),
        np.append(probability[kept], np.ones(len(stays))),
    )


def _rewards(
    what: str, rewards: Any, layout: str, states: Labels, actions: Labels, cells: tuple[Ints, Ints, Ints]
) -> Floats:
    (state, action, next_state), n_actions, n_states = cells, len(actions), len(states)
    if arrays.is_stack(rewards):
        labels, matrices = arrays.by_action(what, rewards, layout)
        shape = (len(matrices), *matrices[0].shape)
        if shape == (n_actions, n_states, n_states):
            paid, order = np.zeros(len(state)), np.argsort(action, kind="stable")
            groups = np.split(order, np.cumsum(np.bincount(action, minlength=n_actions)))
            for matrix, at in zip(_in_order(what, labels, matrices, states, actions), groups, strict=False):
                if len(at):
                    paid[at] = (sparse.csr_array(matrix) if is_sparse(matrix) else matrix)[
                        state[at], next_state[at]
                    ]
            return paid
    else:
        rewards = aligned(what, rewards, state=states, action=actions)
        shape = rewards.shape if is_sparse(rewards) else as_floats(what, rewards).shape
        if shape in ((n_states,), (n_states, n_actions)):
            table = as_floats(what, rewards.toarray() if is_sparse(rewards) else rewards)
            return table[state] if table.ndim == 1 else table[state, action]
    raise InputError(
        f"{what} has the shape {shape}; give ({n_states},) for states, ({n_states}, {n_actions}) for pairs "
        "or the shape of the transitions."
    )


def _declared_terminal(name: str, states: Labels, terminal: Any) -> Bools:
    if is_labelled(terminal) and terminal.to_numpy().dtype == np.bool_:
        terminal = aligned(f"{name}: terminal", terminal, state=states) > 0
    if isinstance(terminal, str) or not isinstance(terminal, Iterable):
        terminal = [terminal]
    listed = list(terminal)
    if len(listed) == len(states) and all(isinstance(item, bool | np.bool_) for item in listed):
        return np.array(listed, np.bool_)
    number, declared = Numbering("state", states), np.zeros(len(states), np.bool_)
    try:
        declared[[number(state) for state in listed]] = True
    except InputError as error:
        raise InputError(f"{name}, terminal: {error}") from None
    return declared


def _check_rows_exist(name: str, states: Labels, declared: Bools, state: Ints, next_state: Ints) -> None:
    empty = ~declared & (np.bincount(state, minlength=len(states)) == 0)
    if len(entered := next_state[empty[next_state]]):
        label = quoted(states[entered[0]])
        raise InputError(
            f"{name}: state {label} can be entered, but has no legal action; "
            f"fill a row in, or end the episode there with terminal=[{label}]."
        )
