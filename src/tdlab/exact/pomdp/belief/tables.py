"""The bounds' tables from Python: making, filling and pruning them."""

import numpy as np

from tdlab.exact.pomdp.belief.layout import BeliefMDP, Bounds, Table
from tdlab.support.arrays import Bools, Floats, Ints
from tdlab.support.resource_limits import free_memory

MAX_NUMBERS = 2**27
"""The most that a table grows to: a gigabyte."""


def empty_bounds(mdp: BeliefMDP, corners: Floats, rounding: float) -> Bounds:
    sizes, n_actions, n_branches = np.diff(mdp.first), mdp.legal.shape[1], len(mdp.branch_block)

    def table(height: Ints, room: int) -> Table:
        offset = np.append(0, np.cumsum(height * room))
        return Table(np.empty(offset[-1]), height, offset, np.full_like(sizes, room), np.zeros_like(sizes))

    empty = Bounds(
        table(2 * sizes + 1, n_actions),
        table(sizes + 2 * n_actions + 1, 0),
        corners,
        rounding,
        work=np.zeros(1, np.int64),
        node=np.zeros(len(mdp.node_indptr)),
        slot=np.zeros(len(mdp.slot_state)),
        successor=np.zeros(sizes.max()),
        scan=np.zeros(0),
        q=np.zeros(n_actions),
        branch_upper=np.zeros(n_branches),
        branch_vector=np.zeros(n_branches, np.int64),
    )
    return with_room(empty)


def with_room(bounds: Bounds) -> Bounds:
    """The same bounds, with space for their tables to double, while memory lasts."""
    for name in ("vectors", "points"):
        table = getattr(bounds, name)
        if len(table.data) < min(4 * table.offset[-1] + 1, MAX_NUMBERS):
            length = min(16 * table.offset[-1] + 2**16, MAX_NUMBERS, free_memory() // 32)
            if length > len(table.data):
                data = np.empty(length)
                data[: table.offset[-1]] = table.data[: table.offset[-1]]
                bounds = bounds._replace(**{name: table._replace(data=data)})
    columns = max(len(bounds.vectors.data), len(bounds.points.data)) // 3
    return bounds._replace(scan=np.empty(columns)) if len(bounds.scan) < columns else bounds


def matrix(table: Table, block: int) -> Floats:
    """A view of one block's entries, a column each."""
    height, capacity, begin = table.height[block], table.capacity[block], table.offset[block]
    return table.data[begin : begin + height * capacity].reshape(height, capacity)[:, : table.used[block]]


def parts(bounds: Bounds, block: int) -> tuple[Floats, Floats, Floats]:
    """Views of a block's α-vectors, their witnesses and their actions."""
    columns = matrix(bounds.vectors, block)
    size = len(columns) // 2
    return columns[:size], columns[size:-1], columns[-1]


def append_vector(bounds: Bounds, block: int, alpha: Floats, action: int) -> None:
    """For the first vectors, for which there is room. Their witness is the uniform belief."""
    bounds.vectors.used[block] += 1
    matrix(bounds.vectors, block)[:, -1] = np.concatenate(
        [alpha, np.full(len(alpha), 1 / len(alpha)), [action]]
    )


def prune_vectors(bounds: Bounds, block: int) -> None:
    """Keep the vectors that are best at some witness."""
    alphas, witnesses, _ = parts(bounds, block)
    kept = np.zeros(alphas.shape[1], np.bool_)
    for first in range(0, len(kept), 500):
        kept[(witnesses[:, first : first + 500].T @ alphas).argmax(axis=1)] = True
    _keep(bounds.vectors, block, kept)


def prune_points(bounds: Bounds, block: int) -> None:
    """Keep the points that have lately decided a bound."""
    uses = matrix(bounds.points, block)[-1]
    uses *= 0.3
    _keep(bounds.points, block, uses > 0.2)


def _keep(table: Table, block: int, kept: Bools) -> None:
    columns, table.used[block] = matrix(table, block), kept.sum()
    matrix(table, block)[:] = columns[:, kept]
