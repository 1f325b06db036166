"""A quick way to a good deterministic policy: improve a stochastic one while pressing it to decide."""

from collections.abc import Iterator

import numpy as np

from tdlab.exact.pomdp.search_kernels import StateMemoryGraph, sweep_policy
from tdlab.support.arrays import Bools, Floats

SWEEPS_PER_ROUND = 2


def anneal(
    graph: StateMemoryGraph, gamma: float, legal: Bools, policy: Floats, rounds: int
) -> Iterator[None]:
    """Change `policy` in place until it is all but deterministic, pausing after each round.

    A round shifts each row a little toward the action that is best on average over the row's visits,
    which is a step up the gradient of the start's value. A growing bonus favours the actions that are
    likely already, so rows decide one by one and the others adapt.
    """
    gamma = min(gamma, 1 - 1 / rounds)  # values cannot look further ahead than they are swept
    values, visits = np.zeros((2, len(graph.observation_indptr) - 1))
    step, every_row = min(40 / rounds, 0.4), np.arange(len(legal))
    row_q, row_visits = np.zeros(legal.shape), np.zeros(len(legal))
    arguments = graph, gamma, policy, values, visits, row_q, row_visits, SWEEPS_PER_ROUND
    sweep = sweep_policy.bind(*arguments)
    for pressure in np.geomspace(0.005, 3, rounds):
        row_q[:], row_visits[:] = 0, 0
        sweep(*arguments)
        advantage = row_q - (policy * row_q).sum(axis=1, keepdims=True)
        scale = np.abs(advantage[legal]).sum() / max(row_visits.sum(), 1) / legal.shape[1]
        score = advantage + pressure * scale * row_visits[:, None] * policy
        favoured = np.where(legal, score, -np.inf).argmax(axis=1)
        visited = row_visits > 0
        policy[visited] *= 1 - step
        policy[every_row[visited], favoured[visited]] += step
        yield
