"""Gaussian elimination for x = b + Px, where no row of P adds up to more than 1.

Each pivot is the sum of the ways of leaving its node, never 1 minus the probability of staying (Grassmann,
Taksar and Heyman). Nothing is subtracted, so a probability of ending of 1e-100 keeps all its digits.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from tdlab.jit.compiler import Kernel
from tdlab.support.arrays import Floats

Indices = NDArray[np.uint32]
Parts = tuple[Indices, Indices, Floats]
"""A CSR matrix as the compiled loops take it: (indptr, indices, data)."""

SMALLEST_PIVOT = 1e-300
"""Keeps a probability that underflowed from giving 0/0."""


class Triangles(NamedTuple):
    """The factors, row by row. Nodes are numbered in the order of elimination.

    Row i leads to earlier nodes from `indptr[i]` up to `middles[i]`, and to later ones from there on.
    """

    indptr: Indices
    middles: Indices
    nodes: Indices
    probabilities: Floats
    pivots: Floats
    exits: Floats
    """The probability of leaving the block before reaching a later node."""


@Kernel
def eliminate(
    indptr: Indices,
    nodes: Indices,
    probabilities: Floats,
    exits: Floats,
    order: Indices,
    position: Indices,
    block_starts: Indices,
    fill: bool,
    out: Triangles,
    row: int,
    budget: int,
) -> tuple[int, int]:
    """Go on from `row` until the budget or the room in `out` is spent: (the next row, the work done).

    Without `fill`, paths that would make new entries count as exits, which gives a preconditioner.
    """
    n = len(order)
    out_indptr, out_middles, out_nodes, out_probabilities, out_pivots, out_exits = out
    probability_to, seen_by = np.zeros(n), np.zeros(n, np.uint32)
    later = np.empty(n, np.uint32)
    work = np.int64(0)
    while row < n and work < budget and out_indptr[row] + n <= len(out_nodes):
        source, stamp = order[row], np.uint32(row + 1)
        free = np.int64(out_indptr[row])
        n_later = 0
        earliest = np.int64(row)
        exit_probability = exits[source]
        seen_by[row] = stamp
        for entry in range(indptr[source], indptr[source + 1]):
            node, probability = position[nodes[entry]], probabilities[entry]
            if node > row:
                probability_to[node], seen_by[node], later[n_later] = probability, stamp, node
                n_later += 1
            elif node < row and fill and node >= block_starts[row]:
                probability_to[node] = probability
                earliest = np.int64(node) if node < earliest else earliest
            elif node < row:
                out_nodes[free], out_probabilities[free] = node, probability
                free += 1
                away = 1.0
                if node >= block_starts[row]:
                    away = out_exits[node]
                    for onward in range(out_middles[node], out_indptr[node + 1]):
                        if out_nodes[onward] != row:
                            away += out_probabilities[onward]
                    work += out_indptr[node + 1] - np.int64(out_middles[node])
                exit_probability += probability * away

        for earlier in range(earliest, row):
            probability = probability_to[earlier]
            if probability != 0:
                probability_to[earlier] = 0
                out_nodes[free], out_probabilities[free] = earlier, probability
                free += 1
                exit_probability += probability * out_exits[earlier]
                for onward in range(out_middles[earlier], out_indptr[earlier + 1]):
                    node = out_nodes[onward]
                    probability_to[node] += probability * out_probabilities[onward]
                    if seen_by[node] != stamp:
                        seen_by[node] = stamp
                        if node > row:
                            later[n_later] = node
                            n_later += 1
                work += out_indptr[earlier + 1] - np.int64(out_middles[earlier])

        probability_to[row], pivot = 0, exit_probability
        for index in range(n_later):
            pivot += probability_to[later[index]]
        pivot = max(pivot, SMALLEST_PIVOT)
        out_middles[row], out_pivots[row], out_exits[row] = free, pivot, exit_probability / pivot
        for index in range(n_later):
            node = later[index]
            out_nodes[free], out_probabilities[free] = node, probability_to[node] / pivot
            probability_to[node] = 0
            free += 1
        out_indptr[row + 1] = free
        work += 1 + row - earliest + free - np.int64(out_indptr[row])
        row += 1
    return row, int(work)


@Kernel
def substitute(factors: Triangles, block_starts: Indices, x: Floats) -> None:
    """Turn b into the x with x = b + Px."""
    indptr, middles, nodes, probabilities, pivots, _ = factors
    for row in range(len(x)):
        total = x[row]
        for entry in range(indptr[row], middles[row]):
            total += probabilities[entry] * x[nodes[entry]]
        x[row] = total / pivots[row]
        if row + 1 == len(x) or block_starts[row + 1] == row + 1:
            for back in range(row - 1, np.int64(block_starts[row]) - 1, -1):
                total = x[back]
                for entry in range(middles[back], indptr[back + 1]):
                    total += probabilities[entry] * x[nodes[entry]]
                x[back] = total


@Kernel
def substitute_transposed(factors: Triangles, block_starts: Indices, x: Floats) -> None:
    """Turn b into the x with x = b + Pᵀx."""
    indptr, middles, nodes, probabilities, pivots, _ = factors
    for row in range(len(x) - 1, -1, -1):
        if row + 1 == len(x) or block_starts[row + 1] == row + 1:
            for ahead in range(np.int64(block_starts[row]), row):
                for entry in range(middles[ahead], indptr[ahead + 1]):
                    x[nodes[entry]] += probabilities[entry] * x[ahead]
        x[row] /= pivots[row]
        for entry in range(indptr[row], middles[row]):
            x[nodes[entry]] += probabilities[entry] * x[row]
