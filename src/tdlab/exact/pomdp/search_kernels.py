"""The sweeps behind the search for the best deterministic policy. See `tdlab.exact.pomdp.state_memory_graph`.

`values` has an entry for each arrival, and `q` one for each situation and action. No kernel returns an
array, because Ctrl-C while Numba wraps one becomes a SystemError.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from tdlab.jit.compiler import Kernel, inline
from tdlab.support.arrays import Bools, Floats, Ints

_TINY, _LARGE = 1e-200, 1e200
_VISIT_PASSES = 3


class StateMemoryGraph(NamedTuple):
    """Moves are grouped by situation · actions + action, and sights by arrival."""

    state: Ints
    reward: Floats
    """(situations, actions): expected"""
    ending: Floats
    """(situations, actions): the chance that the episode ends"""
    transition_indptr: NDArray[np.uint32]
    transition_probability: Floats
    transition_node: NDArray[np.uint32]
    observation_indptr: NDArray[np.uint32]
    observation_probability: Floats
    observation_row: NDArray[np.uint32]
    observation_target: NDArray[np.uint32]


@inline
def _back_up(graph: StateMemoryGraph, gamma: float, values: Floats, q: Floats) -> None:
    pair = 0
    for situation in range(q.shape[0]):
        for action in range(q.shape[1]):
            ahead = 0.0
            for move in range(graph.transition_indptr[pair], graph.transition_indptr[pair + 1]):
                ahead += graph.transition_probability[move] * values[graph.transition_node[move]]
            q[situation, action] = graph.reward[situation, action] + gamma * ahead
            pair += 1


@Kernel
def tighten(
    graph: StateMemoryGraph,
    gamma: float,
    echo: float,
    allowed: Bools,
    values: Floats,
    q: Floats,
    floor: float,
    sweeps: int,
) -> int:
    """Lower `values` toward those of an agent that sees the state but takes only `allowed[row]` actions.

    Values that bound every such policy from above still do after each sweep. Stops once the start is down
    to `floor`, or is falling too slowly to get there. Gives the number of sweeps made.

    If all values fall in one sweep, later sweeps will take at least `echo` times as much off each
    (MacQueen's bound), so that is taken off at once.
    """
    for sweep in range(1, sweeps + 1):
        _back_up(graph, gamma, values, q)
        least_fall, largest_fall = np.inf, 0.0
        for arrival in range(len(values)):
            value = 0.0
            for sight in range(graph.observation_indptr[arrival], graph.observation_indptr[arrival + 1]):
                row, situation = graph.observation_row[sight], graph.observation_target[sight]
                best = -np.inf
                for action in range(q.shape[1]):
                    best = max(best, q[situation, action] if allowed[row, action] else -np.inf)
                value += graph.observation_probability[sight] * best
            fall = values[arrival] - value if value < values[arrival] else 0.0
            least_fall, largest_fall = min(least_fall, fall), max(largest_fall, fall)
            values[arrival] = min(value, values[arrival])
        if echo > 0 and least_fall > 0:
            for arrival in range(len(values)):
                values[arrival] -= echo * least_fall
        if values[0] <= floor or largest_fall == 0:
            return sweep
        if floor > -np.inf and largest_fall * max(sweeps - sweep, echo) < values[0] - floor:
            return sweep
    return sweeps


@Kernel
def mark_endless_losses(graph: StateMemoryGraph, allowed: Bools, values: Floats) -> None:
    """With γ = 1, give -inf to the arrivals from which every allowed way goes on losing for ever."""
    n_actions = allowed.shape[1]
    escapes = np.zeros(len(values), np.bool_)
    changed = True
    while changed:
        changed = False
        for arrival in range(len(values) - 1, -1, -1):
            if escapes[arrival]:
                continue
            for sight in range(graph.observation_indptr[arrival], graph.observation_indptr[arrival + 1]):
                situation = graph.observation_target[sight]
                for action in range(n_actions):
                    if allowed[graph.observation_row[sight], action]:
                        way_out = graph.ending[situation, action] > 0 or graph.reward[situation, action] >= 0
                        pair = situation * n_actions + action
                        for move in range(graph.transition_indptr[pair], graph.transition_indptr[pair + 1]):
                            way_out |= escapes[graph.transition_node[move]]
                        escapes[arrival] |= way_out
            changed |= escapes[arrival]
    for arrival in range(len(values)):
        if not escapes[arrival]:
            values[arrival] = -np.inf


@Kernel
def most_contested(
    graph: StateMemoryGraph, gamma: float, allowed: Bools, q: Floats, weights: Floats, regret: Floats
) -> int:
    """The open row whose states disagree most on the greedy agent's way, or -1 if it meets none.

    Disagreement is scaled by `weights`, which also settle ties. `regret[row, action]` becomes roughly what
    it would cost to take that action throughout the row.
    """
    n_arrivals, n_actions = len(graph.observation_indptr) - 1, q.shape[1]
    visits, queued = np.zeros(n_arrivals), np.zeros(n_arrivals, np.bool_)
    queue, met = np.zeros(n_arrivals, np.int64), np.zeros(len(allowed), np.bool_)
    for row in range(len(allowed)):
        for action in range(n_actions):
            regret[row, action] = 0.0 if allowed[row, action] else np.inf
    visits[0], queued[0], length = 1.0, True, 1
    for _ in range(_VISIT_PASSES):
        place = 0
        while place < length:
            arrival, place = queue[place], place + 1
            waiting, visits[arrival] = visits[arrival], 0.0
            for sight in range(graph.observation_indptr[arrival], graph.observation_indptr[arrival + 1]):
                row, situation = graph.observation_row[sight], graph.observation_target[sight]
                greedy = -1
                for action in range(n_actions):
                    if allowed[row, action] and (greedy < 0 or q[situation, action] > q[situation, greedy]):
                        greedy = action
                weight, met[row] = waiting * graph.observation_probability[sight], True
                for action in range(n_actions):
                    if q[situation, action] < q[situation, greedy]:
                        regret[row, action] += weight * min(
                            q[situation, greedy] - q[situation, action], _LARGE
                        )
                pair = situation * n_actions + greedy
                for move in range(graph.transition_indptr[pair], graph.transition_indptr[pair + 1]):
                    following = graph.transition_node[move]
                    visits[following] += gamma * weight * graph.transition_probability[move]
                    if not queued[following]:
                        queued[following], queue[length], length = True, following, length + 1

    contested, largest = -1, -1.0
    for row in range(len(allowed)):
        choices, least = 0, np.inf
        for action in range(n_actions):
            choices, least = choices + allowed[row, action], min(least, regret[row, action])
        if met[row] and choices > 1 and (least + _TINY) * weights[row] > largest:
            contested, largest = row, (least + _TINY) * weights[row]
    return contested


@Kernel
def track(
    graph: StateMemoryGraph,
    gamma: float,
    policy: Floats,
    values: Floats,
    visits: Floats,
    row_q: Floats,
    row_visits: Floats,
    sweeps: int,
) -> None:
    """Move `values` and the discounted `visits` to each arrival toward those of a stochastic policy.

    Each sweep adds a row's visits to `row_visits`, and its action values summed over them to `row_q`.
    """
    n_situations, n_actions = graph.reward.shape
    q, taken = np.zeros((n_situations, n_actions)), np.zeros((n_situations, n_actions))
    for _ in range(sweeps):
        _back_up(graph, gamma, values, q)
        for arrival in range(len(values)):
            value = 0.0
            for sight in range(graph.observation_indptr[arrival], graph.observation_indptr[arrival + 1]):
                row, situation = graph.observation_row[sight], graph.observation_target[sight]
                weight, expected = visits[arrival] * graph.observation_probability[sight], 0.0
                row_visits[row] += weight
                for action in range(n_actions):
                    expected += policy[row, action] * q[situation, action]
                    taken[situation, action] += weight * policy[row, action]
                    row_q[row, action] += weight * q[situation, action]
                value += graph.observation_probability[sight] * expected
            values[arrival], visits[arrival] = value, 0.0
        visits[0], pair = 1.0, 0
        for situation in range(n_situations):
            for action in range(n_actions):
                flow, taken[situation, action] = gamma * taken[situation, action], 0.0
                for move in range(graph.transition_indptr[pair], graph.transition_indptr[pair + 1]):
                    visits[graph.transition_node[move]] += flow * graph.transition_probability[move]
                pair += 1
