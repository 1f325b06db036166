"""The start values of many policies on a small model, whose chains all fit one plan of elimination.

Each operation is done for a batch of policies at once. As in gth_elimination.py, nothing is subtracted. A
probability that is not 0 is kept from becoming 0, so a pivot of 0 means that the node is in a closed class.
"""

import functools
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import coo_array

from tdlab.exact.evaluation.product_mdp import ProductMDP
from tdlab.exact.linalg.csr import parts, row_of_entry
from tdlab.exact.linalg.gth_elimination import SMALLEST_PIVOT, Indices
from tdlab.jit.compiler import Kernel
from tdlab.support.arrays import Floats, Ints

MAX_NODES = 1_000
MAX_WORK = 30
"""Operations for each entry of a chain. Beyond this, each policy's own sparser chain is quicker."""
BATCH = 32
ENDS, TRAPPED, REWARD = range(3)


class EliminationPlan(NamedTuple):
    """The entries that the chain of any policy can have, those that elimination adds included.

    Rows are the nodes in order, and then the start. Columns are the nodes, and then ENDS, TRAPPED and REWARD.
    """

    indptr: Ints
    columns: Ints
    entry_at: Ints
    """(rows, columns): the number of each entry, or -1."""
    term_indptr: Indices
    term_pairs: Indices
    term_weights: Floats
    """At first an entry is the sum of its terms: a weight times the policy's probability of a pair."""


def plan_for(product: ProductMDP, gamma: float) -> EliminationPlan | None:
    """None where the model is too large or too tangled."""
    return _plan(product, gamma) if product.n_nodes <= MAX_NODES and product.quick_order is not None else None


@functools.lru_cache(maxsize=4)
def _plan(product: ProductMDP, gamma: float) -> EliminationPlan | None:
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
        if work > MAX_WORK * product.size:
            return None
    present[range(n), range(n)] = False  # a pivot counts only the ways of leaving
    entry_at = np.where(present, present.cumsum().reshape(present.shape) - 1, -1)
    entry = entry_at[row, column]
    kept = (entry >= 0) & (weight != 0)
    terms = coo_array((weight[kept], (entry[kept], pair[kept])), (entry_at.max() + 1, pair.max() + 1)).tocsr()
    indptr = np.append(0, present.sum(axis=1).cumsum())
    return EliminationPlan(indptr, np.nonzero(present)[1].copy(), entry_at, *parts(terms))


def _terms(product: ProductMDP, gamma: float) -> list[NDArray[Any]]:
    """Rows, columns, pairs and weights. The pair after the last stands for what no policy changes."""
    assert product.quick_order is not None
    n, actions, place = product.n_nodes, len(product.rows.actions), np.argsort(product.quick_order)
    node = place.repeat(np.diff(product.observation_indptr) * actions)
    pair = (product.observation_row[:, None] * actions + np.arange(actions)).ravel()
    probability, choice = product.observation_probability.repeat(actions), product.observation_choices
    transitions, starts = product.transitions[choice], np.flatnonzero(product.start)
    choice_of = row_of_entry(transitions)
    kinds: list[tuple[Any, ...]] = [
        (
            node[choice_of],
            place[transitions.indices],
            pair[choice_of],
            gamma * probability[choice_of] * transitions.data,
        ),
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


def absorption(plan: EliminationPlan, probabilities: Floats) -> Floats:
    """(3, policies): the probabilities that it ENDS and is TRAPPED in a closed class, and the REWARD."""
    count, rows, actions = probabilities.shape
    pairs = np.ones((rows * actions + 1, count))
    pairs[:-1].reshape(rows, actions, count)[...] = probabilities.transpose(1, 2, 0)
    out = np.empty((3, count))
    _eliminate(plan, pairs, out)
    return out


@Kernel
def _eliminate(plan: EliminationPlan, policies: Floats, out: Floats) -> None:
    """From (pairs, policies) to (3, policies): where the start leads, and the reward on the way."""
    indptr, columns, entry_at, term_indptr, term_pairs, term_weights = plan
    n = len(entry_at) - 1
    entries, pivot = np.empty((len(columns), BATCH)), np.empty(BATCH)
    for first in range(0, policies.shape[1], BATCH):
        width = min(BATCH, policies.shape[1] - first)
        for entry in range(len(columns)):
            total = entries[entry]
            total[:] = 0
            for term in range(term_indptr[entry], term_indptr[entry + 1]):
                weight, probabilities = term_weights[term], policies[term_pairs[term], first:]
                for policy in range(width):
                    total[policy] += weight * probabilities[policy]

        for node in range(n):
            onward, reward = indptr[node], indptr[node + 1] - 1
            while columns[onward] < node:
                onward += 1
            pivot[:] = 0
            for entry in range(onward, reward):
                for policy in range(width):
                    pivot[policy] += entries[entry, policy]
            for policy in range(width):
                closed = pivot[policy] == 0
                entries[reward - 1, policy] += closed
                pivot[policy] = 1 / max(pivot[policy] + closed, SMALLEST_PIVOT)

            for row in range(node + 1, n + 1):
                if entry_at[row, node] < 0:
                    continue
                share = entries[entry_at[row, node]]
                for policy in range(width):
                    share[policy] *= pivot[policy]
                for entry in range(onward, reward + 1):
                    if entry_at[row, columns[entry]] < 0:  # a way back to the row's own node
                        continue
                    source, target = entries[entry], entries[entry_at[row, columns[entry]]]
                    if entry == reward:
                        for policy in range(width):
                            target[policy] += share[policy] * source[policy]
                    else:
                        for policy in range(width):
                            faintest = min(share[policy], source[policy], SMALLEST_PIVOT)
                            target[policy] += max(share[policy] * source[policy], faintest)

        for column in range(3):
            for policy in range(width):
                out[column, first + policy] = entries[entry_at[n, n + column], policy]
