"""Gaussian elimination for x = b + Px, where no row of P adds up to more than 1.

Each pivot is the sum of the ways of leaving its node, never 1 minus the chance of staying (Grassmann,
Taksar and Heyman). Nothing is subtracted, so a chance of ending of 1e-100 keeps all its digits.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from tdlab.jit.compiler import Kernel
from tdlab.support.arrays import Floats

Indices = NDArray[np.uint32]

SMALLEST_PIVOT = 1e-300
"""Keeps a chance that underflowed from giving 0/0."""


class Triangles(NamedTuple):
    """The factors, row by row. Nodes are numbered in the order of elimination.

    Row i leads to earlier nodes from `firsts[i]` up to `middles[i]`, and to later ones from there on.
    """

    firsts: Indices
    middles: Indices
    nodes: Indices
    chances: Floats
    pivots: Floats
    leaks: Floats
    """The chance of leaving the block before reaching a later node."""


@Kernel
def eliminate(
    firsts: Indices,
    nodes: Indices,
    chances: Floats,
    leaks: Floats,
    order: Indices,
    position: Indices,
    block_firsts: Indices,
    fill: bool,
    out: Triangles,
    row: int,
    budget: int,
) -> tuple[int, int]:
    """Go on from `row` until the budget or the room in `out` is spent: (the next row, the work done).

    Without `fill`, paths that would make new entries count as leaks, which gives a preconditioner.
    """
    n = len(order)
    out_firsts, out_middles, out_nodes, out_chances, out_pivots, out_leaks = out
    chance_to, seen_by = np.zeros(n), np.zeros(n, np.uint32)
    later = np.empty(n, np.uint32)
    work = np.int64(0)
    while row < n and work < budget and out_firsts[row] + n <= len(out_nodes):
        source, stamp = order[row], np.uint32(row + 1)
        free, n_later, earliest, leak = np.int64(out_firsts[row]), 0, np.int64(row), leaks[source]
        seen_by[row] = stamp
        for entry in range(firsts[source], firsts[source + 1]):
            node, chance = position[nodes[entry]], chances[entry]
            if node > row:
                chance_to[node], seen_by[node], later[n_later] = chance, stamp, node
                n_later += 1
            elif node < row and fill and node >= block_firsts[row]:
                chance_to[node] = chance
                earliest = np.int64(node) if node < earliest else earliest
            elif node < row:
                out_nodes[free], out_chances[free] = node, chance
                free += 1
                away = 1.0
                if node >= block_firsts[row]:
                    away = out_leaks[node]
                    for onward in range(out_middles[node], out_firsts[node + 1]):
                        if out_nodes[onward] != row:
                            away += out_chances[onward]
                    work += out_firsts[node + 1] - np.int64(out_middles[node])
                leak += chance * away

        for earlier in range(earliest, row):
            chance = chance_to[earlier]
            if chance != 0:
                chance_to[earlier] = 0
                out_nodes[free], out_chances[free] = earlier, chance
                free += 1
                leak += chance * out_leaks[earlier]
                for onward in range(out_middles[earlier], out_firsts[earlier + 1]):
                    node = out_nodes[onward]
                    chance_to[node] += chance * out_chances[onward]
                    if seen_by[node] != stamp:
                        seen_by[node] = stamp
                        if node > row:
                            later[n_later] = node
                            n_later += 1
                work += out_firsts[earlier + 1] - np.int64(out_middles[earlier])

        chance_to[row], pivot = 0, leak
        for index in range(n_later):
            pivot += chance_to[later[index]]
        pivot = max(pivot, SMALLEST_PIVOT)
        out_middles[row], out_pivots[row], out_leaks[row] = free, pivot, leak / pivot
        for index in range(n_later):
            node = later[index]
            out_nodes[free], out_chances[free] = node, chance_to[node] / pivot
            chance_to[node] = 0
            free += 1
        out_firsts[row + 1] = free
        work += 1 + row - earliest + free - np.int64(out_firsts[row])
        row += 1
    return row, int(work)


@Kernel
def substitute(factors: Triangles, block_firsts: Indices, x: Floats) -> None:
    """Turn b into the x with x = b + Px."""
    firsts, middles, nodes, chances, pivots, _ = factors
    for row in range(len(x)):
        total = x[row]
        for entry in range(firsts[row], middles[row]):
            total += chances[entry] * x[nodes[entry]]
        x[row] = total / pivots[row]
        if row + 1 == len(x) or block_firsts[row + 1] == row + 1:
            for back in range(row - 1, np.int64(block_firsts[row]) - 1, -1):
                total = x[back]
                for entry in range(middles[back], firsts[back + 1]):
                    total += chances[entry] * x[nodes[entry]]
                x[back] = total


@Kernel
def substitute_transposed(factors: Triangles, block_firsts: Indices, x: Floats) -> None:
    """Turn b into the x with x = b + Pᵀx."""
    firsts, middles, nodes, chances, pivots, _ = factors
    for row in range(len(x) - 1, -1, -1):
        if row + 1 == len(x) or block_firsts[row + 1] == row + 1:
            for ahead in range(np.int64(block_firsts[row]), row):
                for entry in range(middles[ahead], firsts[ahead + 1]):
                    x[nodes[entry]] += chances[entry] * x[ahead]
        x[row] /= pivots[row]
        for entry in range(firsts[row], middles[row]):
            x[nodes[entry]] += chances[entry] * x[row]
