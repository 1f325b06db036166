"""A log made ready for estimates: its rows of Q, the steps that can be used, and where episodes start."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from tdlab.agents.features.tabular import Rows
from tdlab.errors import InputError
from tdlab.formats.csv.trajectory_csv import UNKNOWN, Log, Steps
from tdlab.formats.csv.typed_columns import joint_codes
from tdlab.learning.offline.empirical_model import EmpiricalModel, frequencies
from tdlab.learning.offline.uncertainty import clusters_of
from tdlab.problems.build_model import is_far_from_one
from tdlab.problems.labelled_outcomes import start_probabilities
from tdlab.support.arrays import Bools, Floats, Ints, check_fits
from tdlab.support.labels import Labels, quoted

_LONGEST_DEAD_END = 200
_BYTES_PER_PAIR = 200.0


@dataclass(frozen=True, eq=False)
class LogData:
    log: Log
    rows: Rows
    model: EmpiricalModel
    """Its states are the `rows`."""
    n_starts: int
    """The episodes behind the start distribution; 0 if that was given."""
    enough: int

    @property
    def state_labels(self) -> Labels:
        return self.rows.labels if self.rows.remembers else self.rows.observations

    @cached_property
    def clusters(self) -> Ints:
        return clusters_of(self.model.steps)

    @cached_property
    def behaviour(self) -> Floats:
        """The log's action frequencies. A history that it lacks goes by its last state."""
        visits, last = self.model.visits, self.rows.histories[:, -1] % (self.rows.empty + 1)
        by_state = np.zeros((self.rows.empty, visits.shape[1]), np.int64)
        np.add.at(by_state, last, visits)
        return frequencies(np.where(visits.any(axis=1, keepdims=True), visits, by_state[last]))


def prepare(
    log: Log, actions: Labels, gamma: float, start: Any, memory: int, remember_actions: bool, enough: int
) -> LogData:
    """`actions` begins with the log's own, and may go on with others that a candidate takes."""
    check_fits(f"{log.name}, with memory {memory:,},", 50.0 * memory * len(log.steps.state), "give less")
    if (memory > 1 or remember_actions) and not log.begins.any():
        raise InputError(
            f"the steps of {log.name} are not in order; give a time column, or leave out memory."
        )
    histories, steps = _histories(log, memory, remember_actions)
    shape = len(histories), len(actions)
    what = f"{log.name}, with {shape[0]:,} states and {shape[1]:,} actions,"
    check_fits(what, _BYTES_PER_PAIR * shape[0] * shape[1], "group them with bins= (--bins)")
    rows = Rows(log.states, actions, histories, np.ones(shape, np.bool_), remember_actions)
    kept = usable(steps, len(rows))
    if not kept.any():
        raise InputError(
            f"{log.name} hardly ever comes back to a state or ends an episode, so it shows no values; "
            "record more steps, use fewer states (bins=, memory=), or mark the terminated steps."
        )
    if gamma == 1 and not steps.terminated.any():
        raise InputError(
            f"no step of {log.name} is terminated, so its rewards add up for ever; give gamma below 1."
        )
    if start is None:
        counts = np.bincount(steps.state[log.begins], minlength=len(rows))
        counts *= np.bincount(steps.state[kept], minlength=len(rows)) > 0
        n_starts, distribution = int(counts.sum()), counts / max(counts.sum(), 1)
    else:
        n_starts, distribution = 0, _given_start(log, rows, steps.state[kept], start)
    return LogData(log, rows, EmpiricalModel(steps.where(kept), shape, gamma, distribution), n_starts, enough)


def usable(steps: Steps, n_states: int) -> Bools:
    """Leave out the steps that lead where nothing more is known: they would be valued as if they ended."""
    kept = np.ones(len(steps.state), np.bool_)
    for _ in range(_LONGEST_DEAD_END):
        known = np.bincount(steps.state[kept], minlength=n_states + 1) > 0  # the last stands for UNKNOWN
        leads_on: Bools = steps.terminated | known[steps.next_state]
        if np.array_equal(leads_on, kept):
            return kept
        kept = leads_on
    return np.zeros_like(kept)


def _histories(log: Log, memory: int, remember_actions: bool) -> tuple[Ints, Steps]:
    """The distinct histories, and the steps with those as their states. Any state may begin an episode."""
    steps, empty = log.steps, len(log.states)
    if memory == 1 and not remember_actions:
        return np.arange(empty)[:, None], steps
    first, stride = steps.first, (empty + 1) * remember_actions
    columns = [steps.state + np.where(first, 0, np.roll(steps.action, 1) + 1) * stride]
    for _ in range(memory - 1):
        columns.insert(0, np.where(first, empty, np.roll(columns[0], 1)))
    known = (steps.next_state != UNKNOWN) & ~steps.terminated
    following = np.array([*columns[1:], steps.next_state + (steps.action + 1) * stride])[:, known]
    beginnings = np.vstack([np.full((memory - 1, empty), empty), np.arange(empty)])
    symbols = np.hstack([beginnings, np.array(columns), following])
    codes, examples = joint_codes(*symbols)
    next_state = np.full(len(first), UNKNOWN)
    state, next_state[known] = np.split(codes[empty:], [len(first)])
    return symbols[:, examples].T, steps._replace(state=state, next_state=next_state)


def _given_start(log: Log, rows: Rows, acted_in: Ints, start: Any) -> Floats:
    """With memory, a state stands for the history that begins there, or else for all that end there."""
    given = start_probabilities(log.name, log.states, start)
    if given.shape != (rows.empty,) or not given.min() >= 0 or is_far_from_one(given.sum()):
        raise InputError(f"{log.name}: start must give the {rows.empty:,} states probabilities with sum 1.")
    last, visits = rows.histories[:, -1] % (rows.empty + 1), np.bincount(acted_in, minlength=len(rows))
    visits[rows.empty :] *= visits[last[rows.empty :]] == 0
    by_state = np.bincount(last, visits, rows.empty)
    if (unseen := (given > 0) & (by_state == 0)).any():
        state = quoted(log.states[int(unseen.argmax())])
        raise InputError(f"{log.name} shows no step from the start state {state}; give another start.")
    distribution: Floats = (given / given.sum() / np.maximum(by_state, 1))[last] * visits
    return distribution
