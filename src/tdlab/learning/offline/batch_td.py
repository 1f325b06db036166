"""Replaying a log's steps through the compiled update, a set number of times or until the values settle."""

from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from tdlab.agents.agent import Agent, ExpectedSarsa
from tdlab.agents.schedules import ByVisits
from tdlab.errors import InputError
from tdlab.learning.learner import Learner
from tdlab.learning.offline.transitions import events_from_columns
from tdlab.support.arrays import Floats, Ints

if TYPE_CHECKING:
    from tdlab.formats.csv.trajectory_csv import Log

MOST_REPLAYED = 1_000_000_000
"""Steps, after which an estimate that is still moving is given up."""
_FEWEST_REPLAYED = 200_000
_SNAPSHOTS = 16


def _follower(agent: Agent, gamma: float, shares: Floats) -> Learner:
    """It takes each action as often as the log does."""
    return Learner(replace(agent, gamma=gamma), len(shares), shares.shape[1], seed=0, policy=shares)


def replayed(log: "Log", agent: Agent, gamma: float, shares: Floats, passes: int) -> Floats:
    """Q after so many passes."""
    learner = _follower(agent, gamma, shares)
    events, _ = events_from_columns(learner.rows, *log.steps)
    for _ in range(passes):
        learner.replay_events(events)
    return learner.q


def settled(log: "Log", gamma: float, shares: Floats, visits: Ints) -> Floats:
    """Q, from rounds that double in length until two agree within a fraction of the data's own noise.

    With α = 3·horizon/n the start from zero is forgotten as 1/n³. A round's answer is its mean table, in
    which the order of the steps no longer counts. The limit is the exact value on the log's frequencies.
    """
    length, tried = len(log.steps.state), visits > 0
    ending = 1 - gamma * (1 - log.steps.terminated.mean())
    if ending == 0:
        raise InputError(
            f"no step of {log.name} is terminated, so its rewards add up for ever; give gamma below 1."
        )
    horizon = 1 / ending
    learner = _follower(ExpectedSarsa(alpha=ByVisits(scale=3 * horizon)), gamma, shares)
    # A cut between two steps changes no one-step update, so the log can be taken in parts of one size.
    repeats = -(-_FEWEST_REPLAYED // length)
    columns = [np.array_split(np.tile(column, repeats), _SNAPSHOTS) for column in log.steps]
    parts = [events_from_columns(learner.rows, *part)[0] for part in zip(*columns, strict=True)]
    # A value is uncertain by its own few steps, and by all the steps within its horizon.
    uncertainty = 1 / np.sqrt(visits[tried]) + horizon / np.sqrt(length)
    # Rounds that are short beside the horizon agree merely because neither has got far.
    usual_visits = np.average(visits, weights=visits)

    passes, before = 1, None
    while (2 * passes - 1) * repeats * length <= MOST_REPLAYED or passes <= 4:
        q = np.zeros(visits.shape)
        for part in parts * passes:
            learner.replay_events(part)
            q += learner.q
        q /= passes * len(parts)
        if before is not None and passes * repeats * usual_visits >= 5 * horizon:
            noise = np.sqrt(sum(np.square(part["delta"]).sum() for part in parts) / (repeats * length))
            moved = np.abs(q - before)[tried] / (noise * uncertainty + 1e-4 * np.abs(q).max() + 1e-300)
            if np.square(moved).mean() <= 0.2**2 and moved.max() <= 1:
                return q
        passes, before = 2 * passes, q
    raise InputError(
        f"the values of {log.name} were still moving after {(passes - 1) * repeats:,} passes over it; "
        "give a smaller gamma, or a log with fewer distinct states."
    )
