"""The kernels that improve the bounds: trials from the start, and backups of the corners."""

import numpy as np

from tdlab.exact.pomdp.belief.bounds import (
    add_point,
    add_vector,
    branch_mass,
    corner_bounds,
    expand,
    follow,
    lower_backup,
    lower_bound,
    upper_backup,
    upper_bound,
)
from tdlab.exact.pomdp.belief.layout import BeliefMDP, Bounds, row, size_of
from tdlab.jit.compiler import Kernel, inline
from tdlab.support.arrays import Floats, Ints

SAME_POINT = 1 - 1e-9


@inline
def _argmax(values: Floats) -> int:
    best = 0
    for index in range(len(values)):
        best = index if values[index] > values[best] else best
    return best


@inline
def _tighten(mdp: BeliefMDP, bounds: Bounds, block: int, belief: Floats, q: Floats, fresh: Floats) -> int:
    """Back up the action with the highest bound in `q` until one stays on top, and give it."""
    for action in range(len(q)):
        fresh[action] = 0
    action = _argmax(q)
    while not fresh[action]:
        q[action], fresh[action] = min(q[action], upper_backup(mdp, bounds, block, belief, action)), 1
        action = _argmax(q)
    return action


@Kernel
def descend(
    mdp: BeliefMDP,
    bounds: Bounds,
    blocks: Ints,
    beliefs: Floats,
    qs: Floats,
    draws: Floats,
    exploration: float,
    small_gap: float,
    faint: float,
) -> int:
    """Walk from the first belief until the discounted gap is small, and give the number of beliefs met.

    With a negative `exploration`, follow the upper bound's actions toward the largest gaps, as in HSVI (Smith
    and Simmons, 2004). Otherwise follow the α-vectors, and explore with that probability.
    """
    n_actions, fresh = qs.shape[1], np.empty(qs.shape[1])
    for depth in range(len(draws)):
        block, belief, q = blocks[depth], beliefs[depth], qs[depth]
        lower, vector = lower_bound(mdp, bounds, block, belief)
        table, size = bounds.vectors, size_of(mdp, block)
        for place in range(size):
            table.data[row(table, block, size + place) + vector] += belief[place]
        if exploration < 0:
            upper_bound(mdp, bounds, block, belief, q)
            action = _tighten(mdp, bounds, block, belief, q, fresh)
        else:
            corner_bounds(mdp, bounds, block, belief, q)
            action = int(table.data[row(table, block, 2 * size) + vector])
            if draws[depth, 0] < exploration:
                action = int(draws[depth, 1] * 2 * n_actions)
                action = action if action < n_actions and q[action] > lower else _argmax(q)
            expand(mdp, bounds, block, belief, action)
        if q[_argmax(q)] - lower <= small_gap or depth + 1 == len(draws):
            return depth + 1

        small_gap /= mdp.gamma
        group = block * n_actions + action
        chosen = -1
        total = 0.0
        draw = draws[depth, 2]
        for branch in range(mdp.group_branches[group], mdp.group_branches[group + 1]):
            weight = branch_mass(mdp, bounds, branch)
            if weight and exploration < 0:
                follow(mdp, bounds, branch, bounds.successor, 0.0)
                ahead, _ = lower_bound(mdp, bounds, mdp.branch_block[branch], bounds.successor)
                weight = bounds.branch_upper[branch] - ahead - weight * small_gap
            if weight > 0:  # reservoir sampling, with what is left of one draw
                total += weight
                share = weight / total
                chosen, draw = (
                    (branch, draw / share)
                    if draw < share or chosen < 0
                    else (chosen, (draw - share) / (1 - share))
                )
        if chosen < 0:
            return depth + 1
        blocks[depth + 1], belief = mdp.branch_block[chosen], beliefs[depth + 1]
        follow(mdp, bounds, chosen, belief, 0.0)
        least, total = faint * branch_mass(mdp, bounds, chosen), 0.0
        for place in range(size_of(mdp, blocks[depth + 1])):
            belief[place] *= belief[place] >= least
            total += belief[place]
        for place in range(size_of(mdp, blocks[depth + 1])):
            belief[place] /= total
    return 0


@Kernel
def ascend(
    mdp: BeliefMDP,
    bounds: Bounds,
    blocks: Ints,
    beliefs: Floats,
    qs: Floats,
    length: int,
    both: bool,
    tiny: float,
) -> tuple[float, float]:
    """Back up a walk's beliefs, the last first. Gives the bounds at its start."""
    known, lower = np.empty(qs.shape[1]), 0.0
    for depth in range(length - 1, -1, -1):
        block, belief, q = blocks[depth], beliefs[depth], qs[depth]
        if both:
            before, same = upper_bound(mdp, bounds, block, belief, known), -1
            for column in range(bounds.points.used[block]):
                same = column if bounds.scan[column] > SAME_POINT else same
            for action in range(len(q)):
                q[action] = min(q[action], known[action])
            if q[_tighten(mdp, bounds, block, belief, q, known)] < before - tiny or same >= 0:
                add_point(mdp, bounds, block, belief, q, same)
        (lower, _), best = lower_bound(mdp, bounds, block, belief), -1
        for action in range(len(q)):
            if q[action] > lower + tiny:
                value = lower_backup(mdp, bounds, block, belief, action, False)
                if value > lower + tiny:
                    lower, best = value, action
        if best >= 0:
            lower_backup(mdp, bounds, block, belief, best, True)
            add_vector(mdp, bounds, block, belief, best)
    return lower, qs[0, _argmax(qs[0])]


@Kernel
def back_up_corners(mdp: BeliefMDP, bounds: Bounds, begin: int, end: int) -> None:
    """Lower the corners of some states. With no points stored, this is the fast informed bound's backup."""
    n_actions, belief = mdp.legal.shape[1], np.zeros(len(bounds.successor))
    lowered, block, table = np.empty((end - begin, n_actions)), 0, bounds.points
    for state in range(begin, end):
        while mdp.first[block + 1] <= state:
            block += 1
        belief[state - mdp.first[block]] = 1
        for action in range(n_actions):
            legal = mdp.legal[block, action]
            lowered[state - begin, action] = (
                upper_backup(mdp, bounds, block, belief, action) if legal else np.inf
            )
        belief[state - mdp.first[block]] = 0
    for state in range(begin, end):
        for action in range(n_actions):
            bounds.corners[state, action] = min(bounds.corners[state, action], lowered[state - begin, action])
    for block in range(len(mdp.legal)):
        size = size_of(mdp, block)
        for action in range(n_actions if mdp.first[block] < end and mdp.first[block + 1] > begin else 0):
            q = table.data[row(table, block, size + action) :]
            drops = table.data[row(table, block, size + n_actions + action) :]
            for column in range(table.used[block]):
                drops[column] = -q[column] if mdp.legal[block, action] else 0.0
            for place in range(size if mdp.legal[block, action] else 0):
                corner = bounds.corners[mdp.first[block] + place, action]
                inverse = table.data[row(table, block, place) :]
                for column in range(table.used[block]):
                    drops[column] += corner / inverse[column]


@Kernel
def link(mdp: BeliefMDP, bounds: Bounds, block: int, belief: Floats, action: int) -> None:
    """Pick the α-vector to follow each branch of `action`."""
    for stage in range(2):
        lower_backup(mdp, bounds, block, belief, action, stage == 1)
