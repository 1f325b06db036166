"""The part of a greedy policy that can matter: its choices in the rows that it reaches from the start."""

from typing import NamedTuple

import numpy as np

from tdlab.exact.evaluation.product_mdp import ProductMDP
from tdlab.jit.compiler import Kernel
from tdlab.support.arrays import Bools, Floats, Ints


class Graph(NamedTuple):
    """The structure of a `ProductMDP`, without its probabilities."""

    starts: Ints
    observation_indptr: Ints
    observation_row: Ints
    observation_target: Ints
    transition_indptr: Ints
    transition_indices: Ints


def distinct_greedy_choices(product: ProductMDP, tables: Floats) -> tuple[Bools, Ints]:
    """The distinct (rows, actions) choices of some tables of Q, and each table's place among them.

    A row that is never reached gets its first legal action, which keeps the chain sparse.
    """
    observations = product.observation_indptr, product.observation_row, product.observation_target
    arrays = *observations, product.transitions.indptr, product.transitions.indices
    graph = Graph(np.flatnonzero(product.start), *(array.astype(np.int64) for array in arrays))
    chosen = np.zeros(tables.shape, np.bool_)
    _mark_greedy_choices(graph, np.ascontiguousarray(tables), chosen)
    bits = np.packbits(chosen.reshape(len(chosen), -1), axis=1)
    _, examples, which = np.unique(
        bits.view(f"V{bits.shape[1]}")[:, 0], return_index=True, return_inverse=True
    )
    distinct, legal = chosen[examples], product.rows.legal
    first_legal = legal.argmax(axis=1)[:, None] == np.arange(legal.shape[1])
    return np.where(distinct.any(axis=2, keepdims=True), distinct, first_legal), which


@Kernel
def _mark_greedy_choices(graph: Graph, values: Floats, chosen: Bools) -> None:
    """Set `chosen` for the best actions of every row reached. Both arrays are (tables, rows, actions)."""
    starts, observation_indptr, observation_row, observation_target, indptr, indices = graph
    tables, _, actions = values.shape
    found_by = np.zeros(len(observation_indptr), np.int64)
    stack = np.zeros(len(observation_indptr), np.int64)
    for table in range(tables):
        count = 0
        for node in starts:
            found_by[node], stack[count] = table + 1, node
            count += 1
        while count:
            count -= 1
            node = stack[count]
            for edge in range(observation_indptr[node], observation_indptr[node + 1]):
                row, best = observation_row[edge], -np.inf
                for action in range(actions):
                    if values[table, row, action] > best:
                        best = values[table, row, action]
                for action in range(actions):
                    if values[table, row, action] == best:
                        chosen[table, row, action] = True
                        pair = observation_target[edge] * actions + action
                        for entry in range(indptr[pair], indptr[pair + 1]):
                            onward = indices[entry]
                            if found_by[onward] != table + 1:
                                found_by[onward], stack[count] = table + 1, onward
                                count += 1
