"""The α-vectors as a finite-state controller, whose exact values are what the lower bound claims.

The search prunes vectors that others were built on, so its own values promise nothing. A controller's
vectors each equal a backup of the set, so acting greedily on them earns at least what they say.
"""

from functools import cache
from typing import NamedTuple

import numpy as np

from tdlab.exact.evaluation.markov_reward_process import Chain
from tdlab.exact.linalg.csr import from_parts
from tdlab.exact.linalg.solve_chain import Transitions
from tdlab.exact.pomdp.belief.blocks import Start
from tdlab.exact.pomdp.belief.layout import BeliefMDP, Bounds
from tdlab.exact.pomdp.belief.tables import parts
from tdlab.exact.pomdp.belief.trials import link
from tdlab.support.arrays import Floats, Ints
from tdlab.support.ragged import spread


class Controller(NamedTuple):
    block: Ints
    action: Ints
    successor: Ints
    """The vector that follows each branch of each vector, end to end."""
    column: Ints
    """Where each vector is in its block's table."""


def blind_controller(mdp: BeliefMDP) -> Controller:
    """A vector for each block and legal action, which repeats that action wherever it is legal."""
    block, action = np.nonzero(mdp.legal)
    number = np.cumsum(mdp.legal).reshape(mdp.legal.shape) - 1
    number = np.where(mdp.legal, number, number[:, -1:])
    vector, branch = spread(mdp.group_branches, block * mdp.legal.shape[1] + action)
    return Controller(block, action, number[mdp.branch_block[branch], action[vector]], np.zeros_like(block))


def linked_controller(
    mdp: BeliefMDP, bounds: Bounds, starts: list[Start], unrolled: int
) -> tuple[Controller, Floats]:
    """The starts' best vectors and all that follow from them, and their values so far.

    After each observation, a vector is followed by the one that is best where that leads from its witness.
    One witness may not speak for every use of a vector, so the first `unrolled` beliefs get a copy each.
    """
    of_block = cache(lambda block: parts(bounds, block))
    vectors: list[tuple[int, int, Floats | None]] = []
    numbers: dict[tuple[int, int, bytes], int] = {}

    def number(block: int, column: int, belief: Floats | None) -> int:
        key = block, column, b"" if belief is None else belief.astype(np.float32).tobytes()
        if key not in numbers and belief is not None and len(vectors) >= unrolled:
            return number(block, column, None)
        if key not in numbers:
            numbers[key] = len(vectors)
            vectors.append((block, column, belief))
        return numbers[key]

    def reached(branch: int, block: int) -> Floats | None:
        slots = slice(*mdp.branch_slots[branch : branch + 2])
        mass = np.bincount(mdp.slot_state[slots], bounds.slot[slots], len(of_block(block)[0]))
        return mass / mass.sum() if mass.any() else None

    for _, block, first_belief in starts:
        number(block, int((first_belief @ of_block(block)[0]).argmax()), first_belief)
    actions = []
    successors = []
    values = []
    linking = link.bind(mdp, bounds, 0, bounds.successor, 0)
    for block, column, belief in vectors:
        alpha, witness, action = (part[..., column] for part in of_block(block))
        actions.append(int(action))
        linking(mdp, bounds, block, witness.copy() if belief is None else belief, actions[-1])
        values.append(alpha)
        group = block * mdp.legal.shape[1] + actions[-1]
        for branch in range(mdp.group_branches[group], mdp.group_branches[group + 1]):
            following = mdp.branch_block.item(branch)
            there = None if belief is None else reached(branch, following)
            successors.append(number(following, bounds.branch_vector.item(branch), there))
    blocks, columns = np.array([vector[:2] for vector in vectors]).T
    controller = Controller(blocks, np.array(actions), np.array(successors, np.int64), columns)
    return controller, np.concatenate(values)


def controller_values(mdp: BeliefMDP, controller: Controller, guess: Floats | None) -> tuple[Floats, Floats]:
    """The α-vectors end to end, and bounds on their errors."""
    n_actions, (block, action, successor, _) = mdp.legal.shape[1], controller
    group = block * n_actions + action

    def shift(indptr: Ints, chosen: Ints) -> Ints:
        """From a number in the model to the number of its copy for each vector."""
        counts = indptr[chosen + 1] - indptr[chosen]
        shifts: Ints = np.cumsum(counts) - counts - indptr[chosen]
        return shifts

    vector, state = spread(mdp.first, block)
    pair = state * n_actions + action[vector]
    node_vector, node = spread(mdp.group_nodes, group)
    if not len(node):  # every episode ends at once
        return mdp.reward.ravel()[pair], mdp.reward_error.ravel()[pair]
    slot_vector, slot = spread(mdp.branch_slots[mdp.group_branches], group)
    branch = np.repeat(np.arange(len(mdp.branch_block)), np.diff(mdp.branch_slots))[slot]
    following = successor[branch + shift(mdp.group_branches, group)[slot_vector]]
    target = (shift(mdp.first, block) + mdp.first[block])[following] + mdp.slot_state[slot]

    moving = from_parts(mdp.pair_indptr, mdp.pair_node, mdp.pair_probability, len(mdp.node_indptr) - 1)[pair]
    nodes = moving.indices + np.repeat(shift(mdp.group_nodes, group)[vector], np.diff(moving.indptr))
    seeing = from_parts(mdp.node_indptr, mdp.node_slot, mdp.node_probability, len(mdp.slot_state))[node]
    slots = shift(mdp.branch_slots[mdp.group_branches], group)[node_vector]
    targets = target[seeing.indices + np.repeat(slots, np.diff(seeing.indptr))]
    stages = (
        from_parts(moving.indptr, nodes, moving.data, len(node)),
        from_parts(seeing.indptr, targets, seeing.data, len(state)),
    )
    values = Chain(Transitions(stages, mdp.ending.ravel()[pair]), mdp.gamma).values(
        mdp.reward.ravel()[pair], mdp.reward_error.ravel()[pair], guess
    )
    return values.total, values.errors
