"""From an observation to the agent's state, and from that state to an action."""

from tdlab.jit import simd
from tdlab.jit.compiler import inline
from tdlab.jit.pointers import Pointer
from tdlab.jit.rng import draw
from tdlab.jit.simd import WIDTH
from tdlab.kernels.exploration import (
    block_of,
    epsilon_greedy_action,
    softmax_exponents,
    weigh_policy,
    weigh_softmax,
    weighted_action,
)
from tdlab.kernels.schedules import by_visits
from tdlab.kernels.state import (
    ACTING,
    BY_VISITS,
    EPSILON_GREEDY,
    EXPONENTS,
    FIXED_POLICY,
    JUDGING,
    SECOND_VALUE,
    SOFTMAX,
    VALUE,
    WEIGHTS,
    KernelSpec,
    Run,
    Store,
)
from tdlab.kernels.table import padded, read_action_values, visits_to_state, working_row
from tdlab.kernels.tiles import find_tiles

DRAW = -1
"""In place of an action that the caller dictates."""


@inline
def remember(variant: KernelSpec, run: Run, store: Store, observation: int, starting: bool) -> int:
    """The row that `observation` leads to: itself, or with memory the history that now ends in it."""
    if not variant.remembers:
        return observation
    history = store.rows if starting else run.state
    symbol = observation if starting else observation + (run.action + 1) * run.action_stride
    return int(store.history_successors[store.history_offsets[history] + symbol])


@inline
def code_tiles(variant: KernelSpec, run: Run, store: Store, observation: Pointer, time: int) -> int:
    """List the rows that a continuous observation falls in, and return where the list is."""
    slot = time % (store.longest_n + 1) if variant.n_step else time & 1
    listed: int = (run.number * (store.longest_n + 1) + slot) * variant.tilings
    find_tiles(store.tiling, variant.tilings, observation, store.active + listed)
    return listed


@inline
def consider(variant: KernelSpec, run: Run, store: Store, state: int) -> None:
    """Put Q(state, ·) in ACTING, and what else the way of exploring needs in the other working rows."""
    values = working_row(variant, store, ACTING)
    read_action_values(variant, run, store, state, VALUE, values)
    if variant.double:
        second = working_row(variant, store, JUDGING)
        read_action_values(variant, run, store, state, SECOND_VALUE, second)
        for block in range(padded(variant.actions) // WIDTH):
            simd.store(values + block * WIDTH, (block_of(values, block) + block_of(second, block)) * 0.5)

    exploration = run.exploration
    if variant.exploration_kind == BY_VISITS:
        exploration.now = by_visits(
            exploration, store.powers, 1 + visits_to_state(variant, run, store, state)
        )
    if variant.exploration == SOFTMAX:
        softmax_exponents(variant, values, exploration.now, working_row(variant, store, EXPONENTS))
    elif variant.exploration == FIXED_POLICY:
        probabilities = store.followed + state * variant.actions
        weigh_policy(variant, values, probabilities, working_row(variant, store, WEIGHTS))


@inline
def weigh(variant: KernelSpec, store: Store) -> None:
    """Finish the WEIGHTS of the actions just considered."""
    if variant.exploration == SOFTMAX:
        weigh_softmax(variant, working_row(variant, store, EXPONENTS), working_row(variant, store, WEIGHTS))


@inline
def choose_action(variant: KernelSpec, run: Run, store: Store, dictated: int) -> tuple[int, float]:
    """Draw one of the actions just weighed, and give its value."""
    values = working_row(variant, store, ACTING)
    if variant.exploration == EPSILON_GREEDY:
        drawn, value = epsilon_greedy_action(variant, values, run.exploration.now, draw(run))
    else:
        drawn = weighted_action(variant, working_row(variant, store, WEIGHTS), draw(run))
        value = values[drawn]
    return (drawn, value) if dictated == DRAW else (dictated, values[dictated])
