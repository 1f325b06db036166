"""What the graph of a model settles at γ = 1, whatever the sizes of its probabilities."""

import numpy as np
from scipy.sparse.csgraph import connected_components

from tdlab.exact.linalg.csr import Matrix, from_parts, nearest_first, parts, reached, row_of_entry
from tdlab.exact.linalg.gth_elimination import Indices
from tdlab.exact.mdp.matrices import MDPMatrices
from tdlab.jit.compiler import Kernel
from tdlab.support.arrays import Bools, Floats, Ints


def lasting(mdp: MDPMatrices, allowed: Bools) -> Bools:
    """The allowed pairs with which an episode can be kept going for ever, using no others."""
    return _without_dead_ends(mdp, allowed & (mdp.ends == 0))


def end_components(mdp: MDPMatrices, allowed: Bools) -> tuple[Ints, Bools]:
    """The maximal end components: a label for each state, and the allowed pairs that stay within its own.

    In one of them, play can go on for ever and reach every state. Any other state has a label to itself.
    """
    n_states, n_actions = allowed.shape
    inner, pair = lasting(mdp, allowed), row_of_entry(mdp.transitions)
    while inner.any():
        graph = _backwards(mdp, inner)
        graph.sum_duplicates()
        label = connected_components(graph, connection="strong")[1]
        leaving = pair[inner.ravel()[pair] & (label[mdp.transitions.indices] != label[pair // n_actions])]
        if len(leaving) == 0:
            return label.astype(np.int64), inner
        inner.flat[leaving] = False
        inner = _without_dead_ends(mdp, inner)
    return np.arange(n_states), inner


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


def can_reach(mdp: MDPMatrices, allowed: Bools, targets: Bools) -> Bools:
    return reached(_backwards(mdp, allowed), targets)


def heading_for(mdp: MDPMatrices, allowed: Bools, targets: Bools, actions: Ints) -> Ints:
    """`actions`, except that every other state which can reach a target makes for it."""
    rank = _ranks(mdp, allowed, targets)
    merit = _merits(mdp, allowed, rank, np.zeros_like(allowed), ending=len(rank) + 1)
    return np.where(targets | (rank == len(rank)), actions, merit.argmax(axis=1))


def _merits(mdp: MDPMatrices, allowed: Bools, rank: Ints, arrives: Bools, ending: int = 0) -> Floats:
    """Any action that can get nearer will arrive. The one that gets nearest on average arrives soonest."""
    pair, nears = row_of_entry(mdp.transitions), arrives.copy()
    nears.ravel()[pair[rank[mdp.transitions.indices] < rank[pair // allowed.shape[1]]]] = True
    return np.where(allowed & nears, -mdp.expect(rank.astype(np.float64) + 1) - ending * mdp.ends, -np.inf)


def _ranks(mdp: MDPMatrices, allowed: Bools, targets: Bools) -> Ints:
    """The states numbered by how near allowed pairs can bring them to a target; n if they cannot."""
    n, (order, _) = len(targets), nearest_first(_backwards(mdp, allowed), targets)
    rank = np.full(n, n)
    rank[order] = np.arange(len(order))
    return rank


def _backwards(mdp: MDPMatrices, allowed: Bools) -> Matrix:
    """(states, states): those that can lead to each by an allowed pair, with repeats."""
    arrivals = mdp.arrivals
    kept = allowed.ravel()[arrivals.indices]
    indptr = np.append(0, np.cumsum(kept))[arrivals.indptr]
    return from_parts(indptr, mdp.predecessors.indices[kept], arrivals.data[kept], len(allowed))


def _without_dead_ends(mdp: MDPMatrices, allowed: Bools) -> Bools:
    if allowed.any():
        _prune(*parts(mdp.arrivals)[:2], allowed)
    return allowed


@Kernel
def _prune(indptr: Indices, arriving_pairs: Indices, allowed: Bools) -> None:
    """Forbid every pair that can lead to a state with no allowed action, until there is none."""
    n_states, n_actions = allowed.shape
    left, dead_ends, n_dead_ends = np.zeros(n_states, np.int64), np.empty(n_states, np.int64), 0
    for state in range(n_states):
        for action in range(n_actions):
            left[state] += allowed[state, action]
        if left[state] == 0:
            dead_ends[n_dead_ends] = state
            n_dead_ends += 1
    while n_dead_ends:
        n_dead_ends -= 1
        dead_end = dead_ends[n_dead_ends]
        for entry in range(indptr[dead_end], indptr[dead_end + 1]):
            state, action = arriving_pairs[entry] // n_actions, arriving_pairs[entry] % n_actions
            if allowed[state, action]:
                allowed[state, action] = False
                left[state] -= 1
                if left[state] == 0:
                    dead_ends[n_dead_ends] = state
                    n_dead_ends += 1
