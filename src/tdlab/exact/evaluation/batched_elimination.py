"""The start values of many policies on a small model, whose chains all fit one plan of elimination."""

import functools
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import coo_array

from tdlab.exact.evaluation.batched_kernels import ENDS, REWARD, Plan, eliminate_batch
from tdlab.exact.evaluation.product_mdp import ProductMDP
from tdlab.exact.linalg.csr import parts, row_of_entry
from tdlab.support.arrays import Floats

MOST_NODES = 1_000
MOST_WORK = 30
"""Operations for each entry of a chain. Beyond this, each policy's own sparser chain is quicker."""


def plan_for(product: ProductMDP, gamma: float) -> Plan | None:
    """None where the model is too large or too tangled."""
    return (
        _plan(product, gamma) if product.n_nodes <= MOST_NODES and product.quick_order is not None else None
    )


@functools.lru_cache(maxsize=4)
def _plan(product: ProductMDP, gamma: float) -> Plan | None:
    n = product.n_nodes
    row, column, pair, weight = _terms(product, gamma)
    present = np.zeros((n + 1, n + 3), np.bool_)
    present[row, column] = present[:, n:] = True
    work = 0
    for node in range(n):
        later = node + 1
        rows, columns = np.flatnonzero(present[later:, node]), np.flatnonzero(present[node, later:])
        present[np.ix_(later + rows, later + columns)] = True
        work += len(rows) * len(columns)
        if work > MOST_WORK * product.size:
            return None
    present[range(n), range(n)] = False  # a pivot counts only the ways of leaving
    entry_at = np.where(present, present.cumsum().reshape(present.shape) - 1, -1)
    entry = entry_at[row, column]
    kept = (entry >= 0) & (weight != 0)
    terms = coo_array((weight[kept], (entry[kept], pair[kept])), (entry_at.max() + 1, pair.max() + 1)).tocsr()
    indptr = np.append(0, present.sum(axis=1).cumsum())
    return Plan(indptr, np.nonzero(present)[1].copy(), entry_at, *parts(terms))


def _terms(product: ProductMDP, gamma: float) -> list[NDArray[Any]]:
    """Rows, columns, pairs and weights. The pair after the last stands for what no policy changes."""
    assert product.quick_order is not None
    n, actions, place = product.n_nodes, len(product.rows.actions), np.argsort(product.quick_order)
    node = place.repeat(np.diff(product.observation_indptr) * actions)
    pair = (product.observation_row[:, None] * actions + np.arange(actions)).ravel()
    probability, choice = product.observation_probability.repeat(actions), product.observation_choices
    transitions, starts = product.transitions[choice], np.flatnonzero(product.start)
    mover = row_of_entry(transitions)
    kinds: list[tuple[Any, ...]] = [
        (node[mover], place[transitions.indices], pair[mover], gamma * probability[mover] * transitions.data),
        (
            node,
            n + ENDS,
            pair,
            probability * (1 - gamma + gamma * product.mdp.ends[product.state].flat[choice]),
        ),
        (node, n + REWARD, pair, probability * product.mdp.rewards[product.state].flat[choice]),
        (n, place[starts], product.rows.legal.size, product.start[starts]),
    ]
    return list(map(np.concatenate, zip(*(np.broadcast_arrays(*kind) for kind in kinds), strict=True)))


def absorption(plan: Plan, probabilities: Floats) -> Floats:
    """(3, policies): the chance of ENDS and of being TRAPPED in a closed class, and the REWARD until then."""
    count, rows, actions = probabilities.shape
    pairs = np.ones((rows * actions + 1, count))
    pairs[:-1].reshape(rows, actions, count)[...] = probabilities.transpose(1, 2, 0)
    out = np.empty((3, count))
    eliminate_batch(plan, pairs, out)
    return out
