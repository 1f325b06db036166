"""Solving x = b + Px by elimination: the order of the nodes, and the factors."""

import math
from dataclasses import dataclass

import numpy as np
from scipy.sparse.csgraph import connected_components, reverse_cuthill_mckee

from tdlab.exact.linalg.csr import Matrix, parts, row_of_entry
from tdlab.exact.linalg.gth_elimination import (
    Indices,
    Triangles,
    eliminate,
    substitute,
    substitute_transposed,
)
from tdlab.exact.linalg.nested_dissection import dissect
from tdlab.support.arrays import Bools, Floats, Ints

WORK_BETWEEN_PAUSES = 200_000_000
MAX_ENTRIES = 300_000_000
"""In the factors, at 12 bytes each."""


@dataclass(frozen=True)
class Factors:
    triangles: Triangles
    order: Indices
    block_starts: Indices
    work: int

    def solve(self, b: Floats, transposed: bool = False) -> Floats:
        ordered = b[self.order]
        (substitute_transposed if transposed else substitute)(self.triangles, self.block_starts, ordered)
        x = np.empty_like(ordered)
        x[self.order] = ordered
        return x


def factorise(
    matrix: Matrix, exits: Floats, order: Ints, budget: float = math.inf, fill: bool = True
) -> Factors | None:
    """Eliminate each strongly connected block in the given order, or give up when the budget is spent."""
    n = len(order)
    block = _blocks(matrix)
    order = order[np.argsort(block[order], kind="stable")]
    sizes = np.bincount(block)
    block_starts = np.repeat(np.cumsum(sizes) - sizes, sizes).astype(np.uint32)
    position = np.empty(n, np.uint32)
    position[order] = np.arange(n)
    ordering = order.astype(np.uint32), position, block_starts

    room = 3 * matrix.nnz + 2 * n
    indptr, middles = np.zeros((2, n + 1), np.uint32)
    out = Triangles(indptr, middles, np.empty(room, np.uint32), np.empty(room), np.empty(n), np.empty(n))
    row = work = 0
    while row < n:
        if work >= budget or indptr[row] > max(MAX_ENTRIES, matrix.nnz):
            return None
        if indptr[row] + n > room:
            room *= 2
            out = out._replace(
                nodes=np.resize(out.nodes, room), probabilities=np.resize(out.probabilities, room)
            )
        allowed = math.ceil(min(WORK_BETWEEN_PAUSES, budget - work))
        row, done = eliminate(*parts(matrix), exits, *ordering, fill, out, row, allowed)
        work += done
    return Factors(out, ordering[0], block_starts, work)


def banded_order(matrix: Matrix) -> Ints:
    """Neighbours close together and hubs last, which suits corridors and small grids."""
    graph, hubs = _undirected(matrix)
    others = np.flatnonzero(~hubs)
    if hubs.any():
        graph = graph[others][:, others]
    return np.append(others[reverse_cuthill_mckee(graph, symmetric_mode=True)], np.flatnonzero(hubs))


def is_narrow(matrix: Matrix, order: Ints) -> bool:
    """Whether, as in a square grid, the factors need only some n√n entries in this order, and these fit.

    A few long links, such as falls back to a start, fill no more than a row each.
    """
    n, position = len(order), np.argsort(order)
    width = min(4 * math.sqrt(n), MAX_ENTRIES / n)
    return bool(
        np.count_nonzero(np.abs(position[row_of_entry(matrix)] - position[matrix.indices]) > width) < width
    )


def dissected_order(matrix: Matrix) -> tuple[Ints, float] | None:
    """An order that suits large grids and a guess at the work it takes, unless the factors cannot fit."""
    graph, hubs = _undirected(matrix)
    order = np.empty(np.count_nonzero(~hubs), np.int64)
    # Each cut is joined to the cuts around it as well as to itself, hence the factors of 4 and 10.
    limit = MAX_ENTRIES / 4
    squares, cubes = dissect(*parts(graph)[:2], -hubs.astype(np.int64), order, limit)
    return None if squares > limit else (np.append(order, np.flatnonzero(hubs)), 10 * cubes)


def _undirected(matrix: Matrix) -> tuple[Matrix, Bools]:
    """The graph without directions, and its hubs, such as a start to which many states fall back."""
    graph = matrix + matrix.T
    degree = np.diff(graph.indptr)
    return graph, degree > 3 * graph.nnz / max(int(np.count_nonzero(degree)), 1) + 1


def _blocks(matrix: Matrix) -> Ints:
    """The strongly connected components, numbered so that no entry leads to a later one."""
    block = connected_components(matrix, connection="strong")[1]
    # SciPy numbers them so, but does not promise to.
    in_order = (block[row_of_entry(matrix)] >= block[matrix.indices]).all()
    return block.astype(np.int64) * in_order
