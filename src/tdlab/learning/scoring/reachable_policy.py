"""The part of a greedy policy that can matter: its choices in the rows that it reaches from the start."""

from typing import NamedTuple

import numpy as np

from tdlab.jit.compiler import Kernel
from tdlab.support.arrays import Bools, Floats, Ints


class Graph(NamedTuple):
    """Each node has sights. A sight gives a row, and with an action the nodes that can come next."""

    starts: Ints
    sight_firsts: Ints
    sight_row: Ints
    sight_situation: Ints
    move_firsts: Ints
    move_node: Ints


@Kernel
def mark_greedy_choices(graph: Graph, values: Floats, chosen: Bools) -> None:
    """Set `chosen` for the best actions of every row reached. Both arrays are (tables, rows, actions)."""
    starts, sight_firsts, sight_row, sight_situation, move_firsts, move_node = graph
    tables, _, actions = values.shape
    found_by = np.zeros(len(sight_firsts), np.int64)
    waiting = np.zeros(len(sight_firsts), np.int64)
    for table in range(tables):
        count = 0
        for node in starts:
            found_by[node], waiting[count] = table + 1, node
            count += 1
        while count:
            count -= 1
            node = waiting[count]
            for sight in range(sight_firsts[node], sight_firsts[node + 1]):
                row, best = sight_row[sight], -np.inf
                for action in range(actions):
                    if values[table, row, action] > best:
                        best = values[table, row, action]
                for action in range(actions):
                    if values[table, row, action] == best:
                        chosen[table, row, action] = True
                        choice = sight_situation[sight] * actions + action
                        for move in range(move_firsts[choice], move_firsts[choice + 1]):
                            onward = move_node[move]
                            if found_by[onward] != table + 1:
                                found_by[onward], waiting[count] = table + 1, onward
                                count += 1
