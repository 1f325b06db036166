"""A candidate policy as probabilities on a log's rows. It may name states and actions that the log lacks."""

import os
from collections.abc import Hashable, Iterable, Mapping
from contextlib import suppress
from numbers import Integral
from typing import Any

import numpy as np

from tdlab.agents.features.tabular import Rows
from tdlab.agents.policies.tabular_policy import Policy
from tdlab.errors import InputError
from tdlab.exact.evaluation.align_policy import match_rows
from tdlab.formats.csv.trajectory_csv import Log
from tdlab.formats.policy_files import read_policy_with
from tdlab.support.arrays import Floats, Ints
from tdlab.support.labels import Labels, Numbering, as_key, quoted

_EXAMPLES_PER_BIN = 50


class Candidate:
    def __init__(self, log: Log, given: Any) -> None:
        if isinstance(given, str | os.PathLike) or hasattr(given, "columns"):
            given = read_policy_with(given, log.states, log.actions, log.state_titles)
        elif hasattr(given, "iloc"):
            given = given.to_dict()
        elif hasattr(given, "policy") and not callable(given):  # a solution, a result or an estimate
            given = given.policy() if callable(given.policy) else given.policy
        self._log = log
        self._policy: Policy = given if isinstance(given, Policy) else _tabulated(log, given)
        rows = self._policy.rows
        if rows.bits:
            raise InputError("a log does not hold memory bits; give a policy without them.")
        taken = [rows.actions[at] for at in np.flatnonzero(self._policy.probabilities.any(axis=0)).tolist()]
        self.actions = _extended(log.actions, taken)
        """The log's, and then any others that the candidate takes."""
        self.memory, self.remember_actions = rows.memory, rows.remember_actions

    def probabilities(self, rows: Rows) -> Floats:
        """A history that the candidate has no row for is played at random, as `act` plays it."""
        own, log = self._policy.rows, self._log
        state = np.append(_numbers(own.number_of_observation, log.states), own.empty)
        action = _numbers(own.number_of_action, self.actions)
        before, seen = np.divmod(rows.histories[:, -own.memory :], rows.empty + 1)
        symbols = np.where(state[seen] < 0, -1, own.symbol(state[seen], np.append(-1, action)[before]))
        row = np.array([own.number_of_history.get(tuple(history), -1) for history in symbols.tolist()])
        missing = (state[seen[:, -1]] < 0) if own.remembers else row < 0
        if (missing := missing & np.isin(seen[:, -1], log.steps.state)).any():
            raise InputError(
                f"the policy gives no action for state {quoted(log.states[seen[missing.argmax(), -1]])}, "
                f"which {log.name} has; add one, or in a table a row for the state *."
            )
        given = np.pad(self._policy.probabilities, (0, 1))[row[:, None], action]
        given[row < 0] = action >= 0
        probabilities: Floats = given / given.sum(axis=1, keepdims=True)
        return probabilities


def _numbers(number_of: Numbering, labels: Iterable[Any]) -> Ints:
    """-1 for a label that has no number."""
    labels = list(labels)
    numbers = np.full(len(labels), -1)
    for at, label in enumerate(labels):
        with suppress(InputError):
            numbers[at] = number_of(label)
    return numbers


def _extended(actions: Labels, others: list[Any]) -> Labels:
    unknown = _numbers(Numbering("action", actions), others) < 0
    new = dict.fromkeys(as_key(label) for label, is_new in zip(others, unknown, strict=True) if is_new)
    return (*actions, *new) if new else actions


def _tabulated(log: Log, given: Any) -> Policy:
    """A function, a dict or an array as a policy."""
    if not (callable(given) or isinstance(given, Mapping)):
        rows = Rows.plain(*_array_labels(log, given))
        return Policy(rows, match_rows(log.name, rows, given))
    states, examples = _examples(log, measured=callable(given))
    named: list[Any] = []
    for example in examples:
        with suppress(Exception):  # match_rows says what went wrong
            answer = given(example) if callable(given) else given[example]
            is_name = isinstance(answer, Hashable) and answer is not None
            is_name &= isinstance(answer, tuple) == isinstance(log.actions[0], tuple)
            named += list(answer) if isinstance(answer, Mapping) else [answer] * is_name
    numbers = [action for action in named if isinstance(action, Integral)]
    if numbers and all(isinstance(action, str) and not action.isdigit() for action in log.actions):
        raise InputError(f"the policy gives the action {numbers[0]}; give a name, as {log.name} does.")
    actions = _extended(log.actions, named)
    totals = np.zeros((len(log.states), len(actions)))
    np.add.at(totals, states, match_rows(log.name, Rows.plain(examples, actions), given))
    totals[~totals.any(axis=1), 0] = 1
    return Policy(Rows.plain(log.states, actions), totals / totals.sum(axis=1, keepdims=True))


def _array_labels(log: Log, given: Any) -> tuple[Labels, Labels]:
    """Numbered states and actions index an array by their numbers, whichever of them the log lacks."""
    try:
        shape = np.shape(given)
    except ValueError:
        shape = ()
    numbered = [all(isinstance(label, Integral) for label in labels) for labels in (log.states, log.actions)]
    states = range(shape[0]) if shape and numbered[0] else log.states
    if numbered[1] and len(shape) == 1 and np.asarray(given).dtype.kind in "iu":
        return states, range(int(np.max(given, initial=0)) + 1)
    return states, range(shape[1]) if len(shape) == 2 and numbered[1] else log.actions


def _examples(log: Log, measured: bool) -> tuple[Ints, tuple[Any, ...]]:
    """States to ask about. A function gets logged numbers in place of bins, several for each bin."""
    state = log.steps.state
    if not (measured and log.measured):
        states = np.flatnonzero(np.bincount(state))
        return states, tuple(log.states[at] for at in states.tolist())
    order, counts = np.argsort(state, kind="stable"), np.bincount(state)
    rank = np.arange(len(state)) - np.repeat(np.cumsum(counts) - counts, counts)
    chosen = order[rank % -(-counts[state[order]] // _EXAMPLES_PER_BIN) == 0]
    if len(log.state_titles) == 1:
        return state[chosen], tuple(log.measured[0][chosen].tolist())
    return state[chosen], tuple(
        tuple(
            float(log.measured[part][step]) if part in log.measured else name
            for part, name in enumerate(log.states[state[step]])
        )
        for step in chosen.tolist()
    )
