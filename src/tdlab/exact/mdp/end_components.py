"""What the graph of a model settles at γ = 1, whatever the sizes of its chances."""

import numpy as np

from tdlab.exact.linalg.csr import from_parts, nearest_first, parts, row_of_entry
from tdlab.exact.mdp.matrices import MDPMatrices
from tdlab.exact.mdp.pruning import prune
from tdlab.support.arrays import Bools, Floats, Ints


def lasting(mdp: MDPMatrices, allowed: Bools) -> Bools:
    """The allowed pairs with which an episode can be kept going for ever, using no others."""
    return _without_dead_ends(mdp, allowed & (mdp.ends == 0))


def safe_actions(mdp: MDPMatrices, exploring: bool) -> Ints:
    """A policy that loses nothing for ever, wherever it is sure to end or to reach a loop that pays 0.

    An agent that explores cannot keep to a loop.
    """
    n_states, n_actions = mdp.legal.shape
    transitions = mdp.transitions
    resting = lasting(mdp, mdp.legal & (mdp.rewards == 0) & (not exploring))
    pair = row_of_entry(transitions)
    leaves = np.zeros(mdp.legal.shape, np.bool_)
    leaves.ravel()[pair[transitions.indices != pair // n_actions]] = True
    finishes = resting | (mdp.ends > 0)

    allowed = leaves | finishes
    while True:
        rank = _ranks(mdp, allowed, np.asarray((allowed & finishes).any(axis=1)))
        hopeless = rank == n_states
        pruned = _without_dead_ends(mdp, allowed & ~hopeless[:, None]) if hopeless.any() else allowed
        if np.array_equal(pruned, allowed):
            break
        allowed = pruned

    merit = _merits(mdp, allowed, rank, finishes)
    merit[resting] = np.inf
    merit[hopeless] = np.where(mdp.legal, mdp.rewards, -np.inf)[hopeless]
    actions: Ints = merit.argmax(axis=1)
    return actions


def heading_for(mdp: MDPMatrices, targets: Bools, actions: Ints) -> Ints:
    """`actions`, except that every other state which can reach a target makes for it."""
    rank = _ranks(mdp, mdp.legal, targets)
    merit = _merits(mdp, mdp.legal, rank, np.zeros_like(mdp.legal), ending=len(rank) + 1)
    return np.where(targets | (rank == len(rank)), actions, merit.argmax(axis=1))


def _merits(mdp: MDPMatrices, allowed: Bools, rank: Ints, arrives: Bools, ending: int = 0) -> Floats:
    """Any action that can get nearer will arrive. The one that gets nearest on average arrives soonest."""
    pair, nears = row_of_entry(mdp.transitions), arrives.copy()
    nears.ravel()[pair[rank[mdp.transitions.indices] < rank[pair // allowed.shape[1]]]] = True
    return np.where(allowed & nears, -mdp.expect(rank.astype(np.float64) + 1) - ending * mdp.ends, -np.inf)


def _ranks(mdp: MDPMatrices, allowed: Bools, targets: Bools) -> Ints:
    """The states numbered by how near allowed pairs can bring them to a target; n if they cannot."""
    arrivals, predecessors, n = mdp.arrivals, mdp.predecessors, len(targets)
    kept = allowed.ravel()[arrivals.indices]
    indptr = np.append(0, np.cumsum(kept))[arrivals.indptr]
    order, _ = nearest_first(from_parts(indptr, predecessors.indices[kept], arrivals.data[kept], n), targets)
    rank = np.full(n, n)
    rank[order] = np.arange(len(order))
    return rank


def _without_dead_ends(mdp: MDPMatrices, allowed: Bools) -> Bools:
    if allowed.any():
        prune(*parts(mdp.arrivals)[:2], allowed)
    return allowed
