"""The belief MDP and the bounds on its value, as the flat arrays that compiled loops read."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from tdlab.jit.compiler import inline
from tdlab.support.arrays import Bools, Floats, Ints


class BeliefMDP(NamedTuple):
    """A *group* is block · actions + action. It has a *branch* for each observation that can follow, and
    a branch has a *slot* for each next state. Probability flows from pairs through nodes into slots.
    """

    gamma: float
    first: Ints
    """Where each block's states begin."""
    legal: Bools
    """(blocks, actions)"""
    reward: Floats
    reward_error: Floats
    ending: Floats
    pair_indptr: NDArray[np.uint32]
    pair_node: NDArray[np.uint32]
    pair_probability: Floats
    node_indptr: NDArray[np.uint32]
    node_slot: NDArray[np.uint32]
    node_probability: Floats
    group_nodes: Ints
    group_branches: Ints
    branch_slots: Ints
    branch_block: Ints
    slot_state: NDArray[np.uint32]
    """The state's place in its block."""


class Table(NamedTuple):
    """A matrix for each block, with a column for each entry, so that a scan runs along rows."""

    data: Floats
    height: Ints
    offset: Ints
    """Where each block's matrix begins in `data`, and lastly where the free space does."""
    capacity: Ints
    used: Ints


class Bounds(NamedTuple):
    vectors: Table
    """Rows: the α-vector, its witness (the sum of the beliefs at which it was followed), and its action."""
    points: Table
    """Rows: 1 / belief, each action's bound, how far that is below the corners' plane, and its uses."""
    corners: Floats
    """(states, actions): bounds on Q where the state is known."""
    rounding: float
    """What each backup of the upper bound adds, to stay true."""
    work: Ints
    """One counter of the numbers read, by which effort is shared out the same on any machine."""
    node: Floats
    slot: Floats
    successor: Floats
    scan: Floats
    q: Floats
    branch_upper: Floats
    branch_vector: Ints
    """This and the five before are scratch space."""


@inline
def row(table: Table, block: int, number: int) -> int:
    """Where a row begins in `data`."""
    return int(table.offset[block] + number * table.capacity[block])


@inline
def new_column(table: Table, block: int) -> int:
    """Gives its number, or -1 if the memory is used up."""
    count, height = table.used[block], table.height[block]
    if count == table.capacity[block]:
        begin, capacity = table.offset[-1], 2 * count + 8
        if begin + capacity * height > len(table.data):
            return -1
        for number in range(height):
            old = table.data[row(table, block, number) :]
            for column in range(count):
                table.data[begin + number * capacity + column] = old[column]
        table.offset[block] = begin
        table.capacity[block] = capacity
        table.offset[-1] = begin + capacity * height
    table.used[block] += 1
    return int(count)


@inline
def size_of(mdp: BeliefMDP, block: int) -> int:
    return int(mdp.first[block + 1] - mdp.first[block])
