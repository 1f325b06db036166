"""The product of a model and an agent's memory, in the compact form that evaluation and search sweep.

A *product state* is a state with the part of the history that will still be remembered after the next step.
An action makes a transition from it to a *node*: a next state and memory, before anything is observed.
An observation edge then gives the agent's row and the next product state. Keeping the two stages apart
makes a step cost next states + observations, not their product.
"""

from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from tdlab.errors import InputError
from tdlab.exact.mdp.matrices import mdp_matrices
from tdlab.exact.pomdp.histories import Histories
from tdlab.exact.pomdp.search_kernels import StateMemoryGraph
from tdlab.problems.model import Model
from tdlab.support.arrays import Floats, Ints
from tdlab.support.ragged import distinct_rows, spread

MAX_LINKS = 30_000_000
"""The most transitions and observation edges together."""
MERGED_ULPS = 4
"""Observation probabilities this close, as after a product and a division, count as equal."""

_remembered: WeakKeyDictionary[Histories, StateMemoryGraph] = WeakKeyDictionary()


def state_memory_graph(model: Model, table: Histories) -> StateMemoryGraph:
    """All that can be reached from the start, which is node 0, in the order of distance from it."""
    if table not in _remembered:
        _remembered[table] = _explore(model, table)
    return _remembered[table]


def _explore(model: Model, table: Histories) -> StateMemoryGraph:
    stages = _stages(model, table)
    if max(table.n_pairs, default=0) > MAX_LINKS:
        raise _too_large(model, table, stages)
    n_actions, offsets = model.n_actions, table.offsets.astype(np.int64)
    n_offsets = int(offsets.max()) + 1
    nodes, targets = _Numbers(), _Numbers()
    _, new_nodes = nodes.add(np.array([stages.transition_kind[-1] * n_offsets + offsets[-1]]))
    edges, transitions, states, n_links = [], [], [], 0

    def links(indptr: Ints, chosen: Ints) -> tuple[Ints, Ints, Ints]:
        nonlocal n_links
        counts = indptr[chosen + 1] - indptr[chosen]
        n_links += int(counts.sum())
        if n_links > MAX_LINKS:
            raise _too_large(model, table, stages)
        return counts, *spread(indptr, chosen)

    while len(new_nodes):
        kind, offset = np.divmod(new_nodes, n_offsets)
        counts, owner, edge = links(stages.observation_indptr, kind)
        row = table.successors[offset[owner] + stages.symbol[edge]]
        target, new_targets = targets.add(stages.state[edge] * n_offsets + offsets[row])
        edges.append((counts, stages.observation_probability[edge], row, target.astype(np.uint32)))

        state, offset = np.divmod(new_targets, n_offsets)
        pairs = (state[:, None] * n_actions + np.arange(n_actions)).ravel()
        counts, owner, entry = links(stages.transition_indptr, pairs)
        node, new_nodes = nodes.add(stages.transition_kind[entry] * n_offsets + offset[owner // n_actions])
        transitions.append((counts, stages.transition_probability[entry], node.astype(np.uint32)))
        states.append(state)

    def joined(levels: list[Any]) -> list[np.ndarray]:
        counts, *columns = map(np.concatenate, zip(*levels, strict=True))
        return [np.append(0, np.cumsum(counts)).astype(np.uint32), *columns]

    state, matrices = np.concatenate(states), mdp_matrices(model)
    return StateMemoryGraph(
        state, matrices.rewards[state], matrices.ends[state], *joined(transitions), *joined(edges)
    )


def _too_large(model: Model, table: Histories, stages: "_Stages") -> InputError:
    """It names a memory that is sure to fit, from a bound on the links, since counting them takes long."""
    # Each edge leads to a pair of a history and a state, and each product state is such a pair, one shorter.
    _, edges = np.unique(stages.symbol * model.n_states + stages.state, return_counts=True)
    transitions = np.diff(stages.transition_indptr[:: model.n_actions])
    pairs = np.array([model.n_states, *table.n_pairs])
    fits = np.count_nonzero(edges.max() * pairs[1:] + transitions.max() * pairs[:-1] <= MAX_LINKS)
    remedy = "give a shorter memory" if table.rows.memory > 1 else "use fewer states or observations"
    remedy = f"memory={fits} is sure to fit" if fits else remedy
    return InputError(
        f"memory is {table.rows.memory}, at which {model.name} has more than {MAX_LINKS:,} links between "
        f"states and histories, too many to work out exactly; {remedy}."
    )


class _Numbers:
    """Numbers keys in the order in which they are met."""

    def __init__(self) -> None:
        self._known: dict[int, int] = {}

    def add(self, keys: Ints) -> tuple[Ints, Ints]:
        """Each key's number, and the keys that are new."""
        known, before = self._known, len(self._known)
        distinct, which = np.unique(keys, return_inverse=True)
        numbers = np.array([known.setdefault(key, len(known)) for key in distinct.tolist()], np.int64)
        return numbers[which], distinct[numbers >= before]


class _Stages(NamedTuple):
    """The model without memory: from a pair to a kind of node, and from that to a symbol and a state.

    The start is the last transition, from a pair of its own.
    """

    transition_indptr: Ints
    transition_probability: Floats
    transition_kind: Ints
    observation_indptr: Ints
    observation_probability: Floats
    symbol: Ints
    state: Ints


def _stages(model: Model, table: Histories) -> _Stages:
    outcomes, starts, n_pairs = model.outcomes, model.starts, model.legal.size
    kept = np.flatnonzero(~outcomes.terminated)
    kept = kept[np.lexsort((outcomes.next_state[kept], outcomes.pair[kept]))]
    pair = np.append(outcomes.pair[kept], np.full(len(starts.state), n_pairs))
    state = np.append(outcomes.next_state[kept], starts.state)
    symbol = table.rows.symbol(outcomes.observation[kept], outcomes.pair[kept] % model.n_actions)
    symbol = np.append(symbol, starts.observation)
    joint = np.append(outcomes.probability[kept], starts.probability)

    begins = np.flatnonzero(np.diff(pair * model.n_states + state * (pair < n_pairs), prepend=-1))
    indptr, marginal = np.append(begins, len(pair)), np.add.reduceat(joint, begins)
    conditional = joint / np.repeat(marginal, np.diff(indptr))

    distinct, which = np.unique(conditional, return_inverse=True)
    merged = np.cumsum(np.diff(distinct.view(np.int64), prepend=0) > MERGED_ULPS)[which]
    _, seen = np.unique(symbol * model.n_states + state, return_inverse=True)
    _, entry = np.unique(seen * (len(distinct) + 1) + merged, return_inverse=True)
    examples, kind = distinct_rows(begins, entry)
    owner, edge = spread(indptr, examples)
    return _Stages(
        np.searchsorted(pair[begins], np.arange(n_pairs + 1)),
        marginal,
        kind,
        np.searchsorted(owner, np.arange(len(examples) + 1)),
        conditional[edge],
        symbol[edge],
        state[edge],
    )
