"""Models from transition and reward arrays, dense or sparse, in pymdptoolbox's layout."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from scipy import sparse

from tdlab.errors import InputError
from tdlab.problems.build_model import absorbing_states, build_model, check_model_fits
from tdlab.problems.labelled_outcomes import as_floats, required_gamma, start_chances
from tdlab.problems.model import Model
from tdlab.support.arrays import Bools, Floats, Ints
from tdlab.support.labels import Labels, Numbering, as_key, quoted


def from_arrays(
    transitions: Any,
    rewards: Any,
    gamma: float | None = None,
    *,
    start: object = None,
    terminal: Any = (),
    states: Iterable[Any] | None = None,
    actions: Iterable[Any] | None = None,
    name: str = "arrays",
) -> Model:
    """The model in which `transitions[action][state, next_state]` is a probability.

    `rewards` has the shape (S,), by the state acted in, or (S, A) or (A, S, S). A row of zeros is an
    illegal action. Entering a state in `terminal` ends the episode, as does entering one that can only
    loop and pay nothing. `states` and `actions` give names.
    """
    gamma = required_gamma(name, gamma)
    matrices = _matrices(f"{name}: transitions", transitions)
    states = _labels(name, "states", states, matrices[0].shape[0])
    actions = _labels(name, "actions", actions, len(matrices))
    sizes = [matrix.nnz if _is_sparse(matrix) else np.count_nonzero(matrix) for matrix in matrices]
    check_model_fits(name, int(sum(sizes)), "drop the smallest probabilities")

    entries = [sparse.coo_array(matrix, copy=True) for matrix in matrices]
    for entry in entries:
        entry.eliminate_zeros()
    state = np.concatenate([entry.row for entry in entries]).astype(np.int64)
    next_state = np.concatenate([entry.col for entry in entries]).astype(np.int64)
    action = np.repeat(np.arange(len(actions)), [entry.nnz for entry in entries])
    probability = np.concatenate([entry.data for entry in entries])
    reward = _rewards(name, rewards, entries, state, action)

    declared = _declared_terminal(name, states, terminal)
    _check_rows_exist(name, states, declared, state, next_state)
    ends = declared | absorbing_states(len(states), state, next_state, reward)
    kept = ~declared[state]
    return build_model(
        name=name,
        gamma=gamma,
        states=states,
        actions=actions,
        state=state[kept],
        action=action[kept],
        next_state=next_state[kept],
        probability=probability[kept],
        reward=reward[kept],
        terminated=ends[next_state[kept]],
        start=0 if start is None else start_chances(name, states, start),
    )


def _is_sparse(value: Any) -> bool:
    return sparse.issparse(value)


def _is_stack(value: Any) -> bool:
    """Whether `value` holds one matrix for each action."""
    if isinstance(value, list | tuple) or (isinstance(value, np.ndarray) and value.dtype == object):
        return any(_is_sparse(item) or _dimensions(item) == 2 for item in value[:1])
    return _dimensions(value) == 3 and value.shape[0] > 0


def _dimensions(value: Any) -> int:
    if isinstance(value, list | tuple):
        return 1 + _dimensions(value[0]) if value else 1
    return getattr(value, "ndim", 0)


def _matrices(what: str, stack: Any) -> list[Any]:
    wanted = "give the shape (actions, states, states), or a list with a square matrix for each action"
    if not _is_stack(stack):
        raise InputError(f"{what} is not a stack of matrices; {wanted}.")
    count = stack.shape[0] if _is_sparse(stack) else len(stack)
    matrices: list[Any] = [stack[action] for action in range(count)]
    matrices = [matrix if _is_sparse(matrix) else as_floats(what, matrix) for matrix in matrices]
    for action, matrix in enumerate(matrices):
        if matrix.shape != matrices[0].shape[:1] * 2:
            raise InputError(f"{what}[{action}] has the shape {matrix.shape}; {wanted}.")
    return matrices


def _rewards(name: str, rewards: Any, entries: list[Any], state: Ints, action: Ints) -> Floats:
    what, n_actions, n_states = f"{name}: rewards", len(entries), entries[0].shape[0]
    if _is_stack(rewards):
        matrices = _matrices(what, rewards)
        shape = (len(matrices), *matrices[0].shape)
        if shape == (n_actions, n_states, n_states):
            tables = (sparse.csr_array(matrix) if _is_sparse(matrix) else matrix for matrix in matrices)
            paid = [table[at.row, at.col] for table, at in zip(tables, entries, strict=True) if at.nnz]
            return np.concatenate([np.zeros(0), *paid])
    else:
        shape = rewards.shape if _is_sparse(rewards) else as_floats(what, rewards).shape
        if shape in ((n_states,), (n_states, n_actions)):
            table = as_floats(what, rewards.toarray() if _is_sparse(rewards) else rewards)
            return table[state] if table.ndim == 1 else table[state, action]
    raise InputError(
        f"{what} has the shape {shape}; give ({n_states},) for states, ({n_states}, {n_actions}) for pairs "
        f"or ({n_actions}, {n_states}, {n_states}) for transitions."
    )


def _labels(name: str, noun: str, given: Iterable[Any] | None, count: int) -> Labels:
    if given is None:
        return range(count)
    labels = tuple(map(as_key, given)) if isinstance(given, Iterable) else ()
    if len(labels) != count or len(set(labels)) != count:
        raise InputError(
            f"{name}: {noun} has {len(labels):,} names, {len(set(labels)):,} of them different; "
            f"give a list of {count:,} different names."
        )
    return labels


def _declared_terminal(name: str, states: Labels, terminal: Any) -> Bools:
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
    entered = next_state[empty[next_state] & ~declared[state]]
    if len(entered):
        label = quoted(states[entered[0]])
        raise InputError(
            f"{name}: state {label} can be entered, but its row is zero for every action; "
            f"fill a row in, or end the episode there with terminal=[{label}]."
        )
