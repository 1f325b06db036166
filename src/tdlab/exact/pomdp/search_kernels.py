"""The sweeps behind the policy searches. The terms are those of `state_memory_graph`.

`values` has an entry for each node, and `q` one for each product state and action. No kernel returns an
array, because Ctrl-C while Numba wraps one becomes a SystemError.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from tdlab.jit.compiler import Kernel, helper, inline
from tdlab.support.arrays import Bools, Floats, Ints

_TINY, _LARGE = 1e-200, 1e200
_VISIT_PASSES = 3


class StateMemoryGraph(NamedTuple):
    """Two CSR matrices: transitions by product state · actions + action, and observation edges by node."""

    state: Ints
    """The model's state in each product state."""
    reward: Floats
    """(product states, actions): expected"""
    ending: Floats
    """(product states, actions): the termination probability"""
    transition_indptr: NDArray[np.uint32]
    transition_probability: Floats
    transition_node: NDArray[np.uint32]
    observation_indptr: NDArray[np.uint32]
    observation_probability: Floats
    observation_row: NDArray[np.uint32]
    observation_target: NDArray[np.uint32]
    """The product state that follows."""


@inline
def _padded(value: float, rounding: float) -> float:
    """A sum of terms padded like this is, after rounding, at least the exact sum of the plain ones."""
    return max(value * (1 + rounding), value * (1 - rounding))


@inline
def _back_up(graph: StateMemoryGraph, gamma: float, values: Floats, q: Floats) -> None:
    pair = 0
    for state in range(q.shape[0]):
        for action in range(q.shape[1]):
            ahead = 0.0
            for entry in range(graph.transition_indptr[pair], graph.transition_indptr[pair + 1]):
                ahead += graph.transition_probability[entry] * values[graph.transition_node[entry]]
            q[state, action] = graph.reward[state, action] + gamma * ahead
            pair += 1


@inline
def _sweep(
    graph: StateMemoryGraph,
    gamma: float,
    rounding: float,
    allowed: Bools,
    old: Floats,
    q: Floats,
    new: Floats,
) -> None:
    """One backup, rounded up, for an agent that sees the state but takes only `allowed[row]` actions."""
    for node in range(len(old)):
        new[node] = _padded(old[node], rounding)
    _back_up(graph, gamma, new, q)
    for node in range(len(old)):
        value = 0.0
        for edge in range(graph.observation_indptr[node], graph.observation_indptr[node + 1]):
            row, state, best = graph.observation_row[edge], graph.observation_target[edge], -np.inf
            for action in range(q.shape[1]):
                best = max(best, q[state, action] if allowed[row, action] else -np.inf)
            value += graph.observation_probability[edge] * _padded(best, rounding)
        new[node] = value


@Kernel
def bound_value(
    graph: StateMemoryGraph,
    gamma: float,
    rounding: float,
    extrapolation: float,
    allowed: Bools,
    values: Floats,
    q: Floats,
    floor: float,
    sweeps: int,
) -> tuple[float, int]:
    """Lower `values`, which bound every allowed policy, and give the start's bound and the sweeps made.

    Stops once the start is down to `floor`, or is falling too slowly to get there. If all values fall in one
    sweep, later ones will take at least `extrapolation` times as much off each (MacQueen's bound).
    """
    new, sweep = np.empty(len(values)), 0
    while sweep < sweeps:
        sweep += 1
        _sweep(graph, gamma, rounding, allowed, values, q, new)
        least_fall, largest_fall = np.inf, 0.0
        for node in range(len(values)):
            fall = values[node] - new[node] if new[node] < values[node] else 0.0
            least_fall, largest_fall = min(least_fall, fall), max(largest_fall, fall)
            values[node] = min(new[node], values[node])
        if extrapolation > 0 and least_fall > 0:
            for node in range(len(values)):
                values[node] -= extrapolation * least_fall
        if values[0] <= floor or largest_fall == 0:
            break
        if floor > -np.inf and largest_fall * max(sweeps - sweep, extrapolation) < values[0] - floor:
            break
    return values[0], sweep


@Kernel
def bound_gain(
    graph: StateMemoryGraph,
    rounding: float,
    allowed: Bools,
    values: Floats,
    q: Floats,
    floor: float,
    sweeps: int,
) -> tuple[float, int]:
    """A bound on the reward per step of every allowed policy that never ends, and the sweeps made.

    Whatever `values` are, no closed class earns more than the most that a backup adds to one of its nodes
    (Odoni's bound). Half steps make that settle on periodic chains too.
    """
    new = np.empty(len(values))
    reached = _reachable(graph, allowed)
    bound = np.inf
    sweep = 0
    while sweep < sweeps:
        sweep += 1
        _sweep(graph, 1.0, rounding, allowed, values, q, new)
        least, most = np.inf, -np.inf
        for node in range(len(values)):
            if reached[node] and new[node] > -np.inf:
                least, most = min(least, new[node] - values[node]), max(most, new[node] - values[node])
            values[node] = 0.5 * (values[node] + new[node])
        bound = min(bound, _padded(most, rounding))
        if bound <= floor or least > floor:
            break
    return bound, sweep


@helper
def _reachable(graph: StateMemoryGraph, allowed: Bools) -> Bools:
    n_nodes, n_actions = len(graph.observation_indptr) - 1, allowed.shape[1]
    reached, stack, height = np.zeros(n_nodes, np.bool_), np.zeros(n_nodes, np.int64), 1
    reached[0] = True
    while height:
        height -= 1
        node = stack[height]
        for edge in range(graph.observation_indptr[node], graph.observation_indptr[node + 1]):
            for action in range(n_actions):
                pair = graph.observation_target[edge] * n_actions + action
                for entry in range(graph.transition_indptr[pair], graph.transition_indptr[pair + 1]):
                    following = graph.transition_node[entry]
                    if allowed[graph.observation_row[edge], action] and not reached[following]:
                        reached[following], stack[height], height = True, following, height + 1
    return reached


@Kernel
def cap_cut_off(graph: StateMemoryGraph, allowed: Bools, wanted: Bools, values: Floats, cap: float) -> None:
    """Lower to `cap` the nodes from which no allowed path leads to a `wanted[product state, action]`.

    Sweeps would approach such a value for ever. A search that does not settle in a few passes does nothing.
    """
    n_actions, leads = allowed.shape[1], np.zeros(len(values), np.bool_)
    for _ in range(30):
        changed = False
        for node in range(len(values) - 1, -1, -1):
            if leads[node]:
                continue
            for edge in range(graph.observation_indptr[node], graph.observation_indptr[node + 1]):
                state = graph.observation_target[edge]
                for action in range(n_actions):
                    if allowed[graph.observation_row[edge], action]:
                        leads[node] |= wanted[state, action]
                        pair = state * n_actions + action
                        for entry in range(graph.transition_indptr[pair], graph.transition_indptr[pair + 1]):
                            leads[node] |= leads[graph.transition_node[entry]]
            changed |= leads[node]
        if not changed:
            for node in range(len(values)):
                values[node] = values[node] if leads[node] else min(values[node], cap)
            return


@Kernel
def most_contested(
    graph: StateMemoryGraph, gamma: float, allowed: Bools, q: Floats, weights: Floats, regret: Floats
) -> int:
    """The open row whose states disagree most on the greedy agent's way, or -1 if it meets none.

    Disagreement is scaled by `weights`, which also settle ties. `regret[row, action]` becomes roughly what
    it would cost to take that action throughout the row.
    """
    n_nodes, n_actions = len(graph.observation_indptr) - 1, q.shape[1]
    visits, queued = np.zeros(n_nodes), np.zeros(n_nodes, np.bool_)
    queue, met = np.zeros(n_nodes, np.int64), np.zeros(len(allowed), np.bool_)
    for row in range(len(allowed)):
        for action in range(n_actions):
            regret[row, action] = 0.0 if allowed[row, action] else np.inf
    visits[0], queued[0], length = 1.0, True, 1
    for _ in range(_VISIT_PASSES):
        place = 0
        while place < length:
            node, place = queue[place], place + 1
            waiting, visits[node] = visits[node], 0.0
            for edge in range(graph.observation_indptr[node], graph.observation_indptr[node + 1]):
                row, state, greedy = graph.observation_row[edge], graph.observation_target[edge], -1
                for action in range(n_actions):
                    if allowed[row, action] and (greedy < 0 or q[state, action] > q[state, greedy]):
                        greedy = action
                weight, met[row] = waiting * graph.observation_probability[edge], True
                for action in range(n_actions):
                    if q[state, action] < q[state, greedy]:
                        regret[row, action] += weight * min(q[state, greedy] - q[state, action], _LARGE)
                pair = state * n_actions + greedy
                for entry in range(graph.transition_indptr[pair], graph.transition_indptr[pair + 1]):
                    following = graph.transition_node[entry]
                    visits[following] += gamma * weight * graph.transition_probability[entry]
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
def sweep_policy(
    graph: StateMemoryGraph,
    gamma: float,
    policy: Floats,
    values: Floats,
    visits: Floats,
    row_q: Floats,
    row_visits: Floats,
    sweeps: int,
) -> None:
    """Move `values` and the discounted `visits` to each node toward those of a stochastic policy.

    Each sweep adds a row's visits to `row_visits`, and its action values summed over them to `row_q`.
    """
    n_states, n_actions = graph.reward.shape
    q, taken = np.zeros((n_states, n_actions)), np.zeros((n_states, n_actions))
    for _ in range(sweeps):
        _back_up(graph, gamma, values, q)
        for node in range(len(values)):
            value = 0.0
            for edge in range(graph.observation_indptr[node], graph.observation_indptr[node + 1]):
                row, state = graph.observation_row[edge], graph.observation_target[edge]
                weight, expected = visits[node] * graph.observation_probability[edge], 0.0
                row_visits[row] += weight
                for action in range(n_actions):
                    expected += policy[row, action] * q[state, action]
                    taken[state, action] += weight * policy[row, action]
                    row_q[row, action] += weight * q[state, action]
                value += graph.observation_probability[edge] * expected
            values[node], visits[node] = value, 0.0
        visits[0], pair = 1.0, 0
        for state in range(n_states):
            for action in range(n_actions):
                flow, taken[state, action] = gamma * taken[state, action], 0.0
                for entry in range(graph.transition_indptr[pair], graph.transition_indptr[pair + 1]):
                    visits[graph.transition_node[entry]] += flow * graph.transition_probability[entry]
                pair += 1
