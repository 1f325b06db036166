"""The two bounds on the value of a belief, and their backups, as compiled loops.

Below it is the best of a set of α-vectors. Above it, each action's value is convex in the belief, so it lies
under the sawtooth through its bounds at the corners and at stored points (Hauskrecht, 2000). Both are
homogeneous, so successor beliefs are left unnormalised.
"""

import numpy as np

from tdlab.exact.pomdp.belief.layout import BeliefMDP, Bounds, new_column, row, size_of
from tdlab.jit.compiler import inline
from tdlab.support.arrays import Floats


@inline
def expand(mdp: BeliefMDP, bounds: Bounds, block: int, belief: Floats, action: int) -> float:
    """Fill the group's slots with the probability of each observation and next state. Gives the reward."""
    n_actions, node, slot, reward = mdp.legal.shape[1], bounds.node, bounds.slot, 0.0
    group = block * n_actions + action
    for index in range(mdp.group_nodes[group], mdp.group_nodes[group + 1]):
        node[index] = 0
    for index in range(*_slots(mdp, group)):
        slot[index] = 0
    for place in range(size_of(mdp, block)):
        mass = belief[place]
        if mass > 0:
            pair = (mdp.first[block] + place) * n_actions + action
            reward += mass * mdp.reward[mdp.first[block] + place, action]
            for entry in range(mdp.pair_indptr[pair], mdp.pair_indptr[pair + 1]):
                node[mdp.pair_node[entry]] += mass * mdp.pair_probability[entry]
    for index in range(mdp.group_nodes[group], mdp.group_nodes[group + 1]):
        mass = node[index]
        if mass > 0:
            for edge in range(mdp.node_indptr[index], mdp.node_indptr[index + 1]):
                slot[mdp.node_slot[edge]] += mass * mdp.node_probability[edge]
    bounds.work[0] += (
        4 * (mdp.node_indptr[mdp.group_nodes[group + 1]] - mdp.node_indptr[mdp.group_nodes[group]]) + 200
    )
    return reward


@inline
def _slots(mdp: BeliefMDP, group: int) -> tuple[int, int]:
    return mdp.branch_slots[mdp.group_branches[group]], mdp.branch_slots[mdp.group_branches[group + 1]]


@inline
def branch_mass(mdp: BeliefMDP, bounds: Bounds, branch: int) -> float:
    total = 0.0
    for index in range(mdp.branch_slots[branch], mdp.branch_slots[branch + 1]):
        total += bounds.slot[index]
    return total


@inline
def follow(mdp: BeliefMDP, bounds: Bounds, branch: int, belief: Floats, extra: float) -> None:
    """Write the belief that an expanded branch leads to, with `extra` on each state that could occur."""
    for place in range(size_of(mdp, mdp.branch_block[branch])):
        belief[place] = 0
    for index in range(mdp.branch_slots[branch], mdp.branch_slots[branch + 1]):
        belief[mdp.slot_state[index]] = bounds.slot[index] + extra


@inline
def lower_bound(mdp: BeliefMDP, bounds: Bounds, block: int, belief: Floats) -> tuple[float, int]:
    """The value of the best α-vector, and its number."""
    table, size = bounds.vectors, size_of(mdp, block)
    scan, place = bounds.scan[: table.used[block]], 0
    for column in range(len(scan)):
        scan[column] = 0
    while place < size:
        if belief[place] == 0:
            place += 1
        elif place + 4 <= size:  # four rows a pass save loads and stores
            a, b, c, d = belief[place], belief[place + 1], belief[place + 2], belief[place + 3]
            one, two = table.data[row(table, block, place) :], table.data[row(table, block, place + 1) :]
            three = table.data[row(table, block, place + 2) :]
            four = table.data[row(table, block, place + 3) :]
            for column in range(len(scan)):
                scan[column] += (a * one[column] + b * two[column]) + (c * three[column] + d * four[column])
            place += 4
        else:
            a, one = belief[place], table.data[row(table, block, place) :]
            for column in range(len(scan)):
                scan[column] += a * one[column]
            place += 1
    best, value = 0, -np.inf
    for column in range(len(scan)):
        if scan[column] >= value:
            best, value = column, scan[column]
    bounds.work[0] += (len(scan) + 40) * (size + 4)
    return value, best


@inline
def _least(kept: float, other: float) -> float:
    """Passes over the NaN of 0 · inf, from a state that neither belief holds."""
    return other if other < kept else kept


@inline
def corner_bounds(mdp: BeliefMDP, bounds: Bounds, block: int, belief: Floats, q: Floats) -> None:
    for action in range(len(q)):
        q[action] = 0.0 if mdp.legal[block, action] else -np.inf
    for place in range(size_of(mdp, block)):
        mass = belief[place]
        if mass > 0:
            for action in range(len(q)):
                q[action] += mass * bounds.corners[mdp.first[block] + place, action]


@inline
def upper_bound(mdp: BeliefMDP, bounds: Bounds, block: int, belief: Floats, q: Floats) -> float:
    """Fill `q` with each action's bound, and `scan` with the multiple of each point that `belief` holds."""
    table, size = bounds.points, size_of(mdp, block)
    scan, upper, decisive = bounds.scan[: table.used[block]], -np.inf, -1
    for column in range(len(scan)):
        scan[column] = 2
    for first in range(0, size, 4):
        i, j, k = min(first + 1, size - 1), min(first + 2, size - 1), min(first + 3, size - 1)
        a, b, c, d = belief[first], belief[i], belief[j], belief[k]
        one = table.data[row(table, block, first) :]
        two = table.data[row(table, block, i) :]
        three = table.data[row(table, block, j) :]
        four = table.data[row(table, block, k) :]
        for column in range(len(scan)):
            least = _least(_least(scan[column], a * one[column]), b * two[column])
            scan[column] = _least(_least(least, c * three[column]), d * four[column])
    corner_bounds(mdp, bounds, block, belief, q)
    for action in range(len(q)):
        drops, best, drop = table.data[row(table, block, size + len(q) + action) :], -1, 0.0
        for column in range(len(scan)):
            if scan[column] * drops[column] > drop:
                best, drop = column, scan[column] * drops[column]
        q[action] -= drop
        if q[action] > upper:
            upper, decisive = q[action], best
    bounds.work[0] += (len(scan) + 40) * (size + 4 * len(q))
    if decisive >= 0:
        table.data[row(table, block, size + 2 * len(q)) + decisive] += 1
    return upper


@inline
def upper_backup(mdp: BeliefMDP, bounds: Bounds, block: int, belief: Floats, action: int) -> float:
    value, group = expand(mdp, bounds, block, belief, action), block * mdp.legal.shape[1] + action
    for branch in range(mdp.group_branches[group], mdp.group_branches[group + 1]):
        ahead = 0.0
        if branch_mass(mdp, bounds, branch):
            follow(mdp, bounds, branch, bounds.successor, 0.0)
            ahead = upper_bound(mdp, bounds, mdp.branch_block[branch], bounds.successor, bounds.q)
        bounds.branch_upper[branch] = ahead
        value += mdp.gamma * ahead
    return value + bounds.rounding


@inline
def lower_backup(
    mdp: BeliefMDP, bounds: Bounds, block: int, belief: Floats, action: int, whole: bool
) -> float:
    """Pick the best α-vector for each branch that can occur, or with `whole` for the others too."""
    value, group = expand(mdp, bounds, block, belief, action), block * mdp.legal.shape[1] + action
    for branch in range(mdp.group_branches[group], mdp.group_branches[group + 1]):
        occurs = branch_mass(mdp, bounds, branch) > 0
        if occurs != whole:
            follow(mdp, bounds, branch, bounds.successor, 1.0 * whole)
            ahead, bounds.branch_vector[branch] = lower_bound(
                mdp, bounds, mdp.branch_block[branch], bounds.successor
            )
            value += mdp.gamma * ahead
    return value


@inline
def add_vector(mdp: BeliefMDP, bounds: Bounds, block: int, belief: Floats, action: int) -> None:
    """The α-vector of taking `action`, and then following the vectors picked for its branches."""
    table, size, n_actions = bounds.vectors, size_of(mdp, block), mdp.legal.shape[1]
    group, column = block * n_actions + action, new_column(table, block)
    if column < 0:
        return
    for branch in range(mdp.group_branches[group], mdp.group_branches[group + 1]):
        for index in range(mdp.branch_slots[branch], mdp.branch_slots[branch + 1]):
            values = table.data[row(table, mdp.branch_block[branch], mdp.slot_state[index]) :]
            bounds.slot[index] = values[bounds.branch_vector[branch]]
    for index in range(mdp.group_nodes[group], mdp.group_nodes[group + 1]):
        ahead = 0.0
        for edge in range(mdp.node_indptr[index], mdp.node_indptr[index + 1]):
            ahead += mdp.node_probability[edge] * bounds.slot[mdp.node_slot[edge]]
        bounds.node[index] = ahead
    for place in range(size):
        state, ahead = mdp.first[block] + place, 0.0
        pair = state * n_actions + action
        for entry in range(mdp.pair_indptr[pair], mdp.pair_indptr[pair + 1]):
            ahead += mdp.pair_probability[entry] * bounds.node[mdp.pair_node[entry]]
        table.data[row(table, block, place) + column] = mdp.reward[state, action] + mdp.gamma * ahead
        table.data[row(table, block, size + place) + column] = belief[place]
    table.data[row(table, block, 2 * size) + column] = action


@inline
def add_point(mdp: BeliefMDP, bounds: Bounds, block: int, belief: Floats, q: Floats, column: int) -> None:
    """Store the bounds `q` of a belief, in a new column if `column` is -1."""
    table, size = bounds.points, size_of(mdp, block)
    column = new_column(table, block) if column < 0 else column
    if column >= 0:
        corner_bounds(mdp, bounds, block, belief, bounds.q)
        for place in range(size):
            table.data[row(table, block, place) + column] = 1 / belief[place]
        for action in range(len(q)):
            table.data[row(table, block, size + action) + column] = q[action]
            table.data[row(table, block, size + len(q) + action) + column] = bounds.q[action] - q[action]
        table.data[row(table, block, size + 2 * len(q)) + column] = 1
