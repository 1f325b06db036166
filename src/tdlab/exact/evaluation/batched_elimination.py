"""The start values of many policies on a small model, whose chains all fit one plan of elimination."""

import functools
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import coo_array

from tdlab.exact.evaluation.batched_kernels import ENDS, REWARD, Plan, eliminate_abreast
from tdlab.exact.evaluation.product_mdp import ProductMDP
from tdlab.exact.linalg.csr import parts, row_of_entry
from tdlab.support.arrays import Floats

MOST_NODES = 1_000
MOST_WORK = 30
"""Operations for each entry of a chain. Beyond this, each policy's own sparser chain is quicker."""


def plan_for(coupling: ProductMDP, gamma: float) -> Plan | None:
    """None where the model is too large or too tangled."""
    return (
        _plan(coupling, gamma)
        if coupling.n_nodes <= MOST_NODES and coupling.quick_order is not None
        else None
    )


@functools.lru_cache(maxsize=4)
def _plan(coupling: ProductMDP, gamma: float) -> Plan | None:
    n = coupling.n_nodes
    row, column, pair, weight = _terms(coupling, gamma)
    present = np.zeros((n + 1, n + 3), np.bool_)
    present[row, column] = present[:, n:] = True
    work = 0
    for node in range(n):
        later = node + 1
        rows, columns = np.flatnonzero(present[later:, node]), np.flatnonzero(present[node, later:])
        present[np.ix_(later + rows, later + columns)] = True
        work += len(rows) * len(columns)
        if work > MOST_WORK * coupling.size:
            return None
    present[range(n), range(n)] = False  # a pivot counts only the ways of leaving
    entry_at = np.where(present, present.cumsum().reshape(present.shape) - 1, -1)
    entry = entry_at[row, column]
    kept = (entry >= 0) & (weight != 0)
    terms = coo_array((weight[kept], (entry[kept], pair[kept])), (entry_at.max() + 1, pair.max() + 1)).tocsr()
    row_firsts = np.append(0, present.sum(axis=1).cumsum())
    return Plan(row_firsts, np.nonzero(present)[1].copy(), entry_at, *parts(terms))


def _terms(coupling: ProductMDP, gamma: float) -> list[NDArray[Any]]:
    """Rows, columns, pairs and weights. The pair after the last stands for what no policy changes."""
    assert coupling.quick_order is not None
    n, actions, place = coupling.n_nodes, len(coupling.rows.actions), np.argsort(coupling.quick_order)
    node = place.repeat(np.diff(coupling.sight_firsts) * actions)
    pair = (coupling.sight_row[:, None] * actions + np.arange(actions)).ravel()
    chance, choice = coupling.sight_chance.repeat(actions), coupling.choice_of_sight
    moves, starts = coupling.moves[choice], np.flatnonzero(coupling.start)
    mover = row_of_entry(moves)
    kinds: list[tuple[Any, ...]] = [
        (node[mover], place[moves.indices], pair[mover], gamma * chance[mover] * moves.data),
        (
            node,
            n + ENDS,
            pair,
            chance * (1 - gamma + gamma * coupling.process.ends[coupling.state].flat[choice]),
        ),
        (node, n + REWARD, pair, chance * coupling.process.rewards[coupling.state].flat[choice]),
        (n, place[starts], coupling.rows.legal.size, coupling.start[starts]),
    ]
    return list(map(np.concatenate, zip(*(np.broadcast_arrays(*kind) for kind in kinds), strict=True)))


def fates(plan: Plan, probabilities: Floats) -> Floats:
    """(3, policies): the chance of ENDS and of being TRAPPED in a closed class, and the REWARD until then."""
    count, rows, actions = probabilities.shape
    pairs = np.ones((rows * actions + 1, count))
    pairs[:-1].reshape(rows, actions, count)[...] = probabilities.transpose(1, 2, 0)
    out = np.empty((3, count))
    eliminate_abreast(plan, pairs, out)
    return out
