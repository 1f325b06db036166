"""Small tools for sparse matrices of probabilities, read as graphs."""

from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array
from scipy.sparse.csgraph import breadth_first_order

from tdlab.exact.linalg.gth_elimination import Parts
from tdlab.support.arrays import Bools, Floats, Ints

if TYPE_CHECKING:
    Matrix = csr_array[np.float64, tuple[int, int]]
else:
    Matrix = csr_array

Numbers = NDArray[np.integer[Any]]


def from_parts(indptr: Numbers, indices: Numbers, data: Floats, n_columns: int) -> Matrix:
    """Row i holds the entries from `indptr[i]` up to `indptr[i + 1]`."""
    compact = data, _as_int32(indices), _as_int32(indptr)
    return csr_array(compact, shape=(len(indptr) - 1, n_columns))


def _as_int32(numbers: Numbers) -> Numbers:
    return numbers.view(np.int32) if numbers.dtype == np.uint32 else numbers.astype(np.int32, copy=False)


def parts(matrix: Matrix) -> Parts:
    indptr, indices = (part.astype(np.int32, copy=False) for part in (matrix.indptr, matrix.indices))
    return indptr.view(np.uint32), indices.view(np.uint32), matrix.data


def choice_matrix(policy: Floats) -> Matrix:
    """(states, pairs): the probability with which a policy takes each pair."""
    indptr, pairs = np.append(0, np.count_nonzero(policy, axis=1).cumsum()), np.flatnonzero(policy)
    return from_parts(indptr, pairs, policy.take(pairs), policy.size)


def times(matrix: Matrix, x: Floats, transposed: bool = False) -> Floats:
    return np.asarray((matrix.T if transposed else matrix) @ x)


def sums_by(group: Numbers, terms: Floats) -> Floats:
    return np.bincount(group, terms).astype(np.float64, copy=False)


def row_of_entry(matrix: Matrix) -> Ints:
    return np.repeat(np.arange(matrix.shape[0]), np.diff(matrix.indptr))


def without_rows(matrix: Matrix, dropped: Bools) -> Matrix:
    counts = np.diff(matrix.indptr)
    kept = np.repeat(~dropped, counts)
    indptr = np.append(0, np.cumsum(counts * ~dropped))
    return from_parts(indptr, matrix.indices[kept], matrix.data[kept], matrix.shape[1])


def nearest_first(graph: Matrix, sources: Bools) -> tuple[Ints, Ints]:
    """The sources and all that can be reached from them, in order of distance, and the node before each.

    The node before a source is n.
    """
    n = len(sources)
    indices = np.append(graph.indices, np.flatnonzero(sources).astype(np.int32))
    rooted = from_parts(np.append(graph.indptr, len(indices)), indices, np.ones(len(indices)), n + 1)
    order, previous = breadth_first_order(rooted, n)
    return order[1:].astype(np.int64), previous[:n].astype(np.int64)


def depth(order: Numbers, previous: Numbers, limit: float) -> int:
    """The length of the way to the last node of a breadth-first search, counted no further than `limit`."""
    node, length = order[-1], 0
    while 0 <= node < len(previous) and length < limit:
        node, length = previous[node], length + 1
    return length


def reached(graph: Matrix, sources: Bools) -> Bools:
    found = np.zeros_like(sources)
    if sources.any():
        found[nearest_first(graph, sources)[0]] = True
    return found
