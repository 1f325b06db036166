"""Small tools for sparse matrices of probabilities, read as graphs."""

from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array
from scipy.sparse.csgraph import breadth_first_order

from tdlab.exact.linalg.gth_elimination import Indices
from tdlab.support.arrays import Bools, Floats, Ints

if TYPE_CHECKING:
    Matrix = csr_array[np.float64, tuple[int, int]]
else:
    Matrix = csr_array

Numbers = NDArray[np.integer[Any]]

ROUNDING: float = float(np.finfo(np.float64).eps)
CANCELLED = 16 * ROUNDING
"""A sum this small beside its terms is taken for 0."""
TIED = 1e-9
"""Values this close, relative to their size, count as equal."""


def from_parts(indptr: Numbers, indices: Numbers, data: Floats, n_columns: int) -> Matrix:
    """Row i holds the entries from `indptr[i]` up to `indptr[i + 1]`."""
    compact = data, _as_int32(indices), _as_int32(indptr)
    return csr_array(compact, shape=(len(indptr) - 1, n_columns))


def _as_int32(numbers: Numbers) -> Numbers:
    return numbers.view(np.int32) if numbers.dtype == np.uint32 else numbers.astype(np.int32, copy=False)


def parts(matrix: Matrix) -> tuple[Indices, Indices, Floats]:
    """(indptr, indices, data), in the types that the compiled loops take."""
    indptr, indices = (part.astype(np.int32, copy=False) for part in (matrix.indptr, matrix.indices))
    return indptr.view(np.uint32), indices.view(np.uint32), matrix.data


def choice_matrix(policy: Floats) -> Matrix:
    """(states, pairs): the probability with which a policy takes each pair."""
    indptr = np.arange(0, policy.size + 1, policy.shape[1])
    return from_parts(indptr, np.arange(policy.size), policy.ravel(), policy.size)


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


def largest(values: Floats) -> float:
    """The largest size of any entry."""
    return float(max(values.max(initial=0), -values.min(initial=0)))


def zero_if_cancelled(total: Floats, size: Floats, precision: float = CANCELLED) -> Floats:
    """A sum of terms whose sizes add up to `size`, with what is only rounding made 0.

    At γ = 1 the 1e-17 that is left of a fair bet would otherwise add up to infinity.
    """
    return np.where(np.abs(total) <= precision * size, 0.0, total)
