"""A POMDP with its states split into blocks, so that every belief that can occur lies within one.

Whatever the agent always knows, such as its own position, picks the block. Beliefs and α-vectors are then
short and dense, and are compared only within a block.
"""

from typing import NamedTuple

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from tdlab.exact.pomdp.belief.layout import BeliefMDP
from tdlab.exact.pomdp.branch_and_bound import reward_rounding
from tdlab.exact.pomdp.histories import histories
from tdlab.exact.pomdp.search_kernels import StateMemoryGraph
from tdlab.exact.pomdp.state_memory_graph import state_memory_graph
from tdlab.problems.model import Model
from tdlab.support.arrays import Floats, Ints
from tdlab.support.ragged import spread

_MERGING_WORK = 5_000_000


class Start(NamedTuple):
    """The belief after one first observation."""

    probability: float
    block: int
    belief: Floats


class Blocks(NamedTuple):
    mdp: BeliefMDP
    state: Ints
    """The model's number for each state of `mdp`."""
    starts: list[Start]


def split_into_blocks(model: Model) -> Blocks:
    graph, n_actions = _with_own_starts(state_memory_graph(model, histories(model))), model.n_actions
    n_nodes, n_rows = len(graph.observation_indptr) - 1, model.n_observations + 1
    label = _labels(graph, n_rows)
    order = np.argsort(label, kind="stable")
    first = np.searchsorted(label[order], np.arange(label.max() + 2))
    n_groups, place = (len(first) - 1) * n_actions, np.argsort(order) - first[label]

    pairs = (order[:, None] * n_actions + np.arange(n_actions)).ravel()
    owner, entry = spread(graph.transition_indptr.astype(np.int64), pairs)
    group = label[pairs[owner] // n_actions] * n_actions + owner % n_actions
    nodes, node_of_entry = np.unique(
        group * n_nodes + graph.transition_node[entry].astype(np.int64), return_inverse=True
    )
    node, edge = spread(graph.observation_indptr.astype(np.int64), nodes % n_nodes)
    branch: Ints = nodes[node] // n_nodes * n_rows + graph.observation_row[edge]
    slots, slot_of_edge = np.unique(branch * len(label) + graph.observation_target[edge], return_inverse=True)
    branches, branch_indptr = np.unique(slots // len(label), return_index=True)
    target = slots % len(label)

    def indptr(sorted_owner: Ints, count: int) -> Ints:
        return np.searchsorted(sorted_owner, np.arange(count + 1))

    mdp = BeliefMDP(
        gamma=float(model.gamma),
        first=first,
        legal=model.legal[graph.state[order[first[:-1]]]],
        reward=graph.reward[order],
        reward_error=reward_rounding(model)[graph.state[order]],
        ending=graph.ending[order],
        pair_indptr=indptr(owner, len(pairs)).astype(np.uint32),
        pair_node=node_of_entry.astype(np.uint32),
        pair_probability=graph.transition_probability[entry],
        node_indptr=indptr(node, len(nodes)).astype(np.uint32),
        node_slot=slot_of_edge.astype(np.uint32),
        node_probability=graph.observation_probability[edge],
        group_nodes=indptr(nodes // n_nodes, n_groups),
        group_branches=indptr(branches // n_rows, n_groups),
        branch_slots=np.append(branch_indptr, len(slots)),
        branch_block=label[target[branch_indptr]],
        slot_state=place[target].astype(np.uint32),
    )
    starts, edges = [], slice(graph.observation_indptr[-2], None)
    start_state, probability = graph.observation_target[edges], graph.observation_probability[edges]
    for block in np.unique(label[start_state]).tolist():
        belief = probability[label[start_state] == block]
        starts.append(Start(float(belief.sum()), block, belief / belief.sum()))
    return Blocks(mdp, graph.state[order], starts)


def _with_own_starts(graph: StateMemoryGraph) -> StateMemoryGraph:
    """Add a last node that leads to copies of the start states, so that a vague start joins no blocks."""
    n_states, n_actions = graph.reward.shape
    edges = np.arange(int(graph.observation_indptr[1]))
    original: Ints = np.append(np.arange(n_states), graph.observation_target[edges])
    pairs = (original[:, None] * n_actions + np.arange(n_actions)).ravel()
    owner, entry = spread(graph.transition_indptr.astype(np.int64), pairs)
    return StateMemoryGraph(
        graph.state[original],
        graph.reward[original],
        graph.ending[original],
        np.searchsorted(owner, np.arange(len(pairs) + 1)).astype(np.uint32),
        graph.transition_probability[entry],
        graph.transition_node[entry],
        np.append(graph.observation_indptr, len(graph.observation_row) + len(edges)).astype(np.uint32),
        np.append(graph.observation_probability, graph.observation_probability[edges]),
        np.append(graph.observation_row, graph.observation_row[edges]),
        np.append(graph.observation_target, n_states + edges).astype(np.uint32),
    )


def _labels(graph: StateMemoryGraph, n_rows: int) -> Ints:
    """Each state's block. States are joined if one block, action and observation can lead to both."""
    (n_states, n_actions), n_nodes = graph.reward.shape, len(graph.observation_indptr) - 1
    pair = np.repeat(np.arange(n_states * n_actions), np.diff(graph.transition_indptr))

    def joined(label: Ints) -> tuple[Ints, int]:
        group = label[pair // n_actions] * n_actions + pair % n_actions + 1
        nodes = np.unique(np.append(n_nodes - 1, group * n_nodes + graph.transition_node))
        node, edge = spread(graph.observation_indptr.astype(np.int64), nodes % n_nodes)
        _, branch = np.unique(
            nodes[node] // n_nodes * n_rows + graph.observation_row[edge], return_inverse=True
        )
        size = n_states + branch.max() + 1
        links = coo_array(
            (np.ones(len(edge)), (graph.observation_target[edge], n_states + branch)), (size, size)
        )
        component = connected_components(links, directed=False)[1][:n_states]
        return np.unique(component, return_inverse=True)[1], len(pair) + len(edge) + 10_000

    label, work = np.arange(n_states), 0
    while work < _MERGING_WORK:
        merged, cost = joined(label)
        if merged.max() == label.max():
            return label
        label, work = merged, work + cost
    # Merging spreads one step a round, so a large model makes do with what one observation tells.
    return joined(np.zeros(n_states, np.int64))[0]
