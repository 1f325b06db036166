"""Reading Q(s, ·) for the state just reached, and choosing an action there."""

from typing import Any

from tdlab.jit import simd
from tdlab.jit.compiler import inline
from tdlab.jit.fast_exp import LOWEST_EXPONENT
from tdlab.jit.pointers import Pointer
from tdlab.jit.rng import draw
from tdlab.jit.simd import WIDTH
from tdlab.kernels.behaviour.probabilities import Probabilities
from tdlab.kernels.run_state import (
    BY_VISITS,
    DRAW,
    EXPONENTS,
    FIXED_POLICY,
    FUNCTION,
    ILLEGAL,
    LOWEST_LEGAL,
    ON_POLICY,
    PREFERENCES,
    Q_NEXT,
    TARGET_WEIGHTS,
    WEIGHTS,
)
from tdlab.kernels.schedule_values import by_visits
from tdlab.kernels.values.rows import LoadedValues, padded
from tdlab.kernels.values.table import Table

LARGEST_PREFERENCE = 1e200
"""An infinite one, as for an untried action, is cut to this."""


@inline
def working_row(q: Table, which: int) -> Pointer:
    return q.buffers.working + which * padded(q.spec.actions)


@inline
def loaded_values(q: Table, chosen: int, chosen_value: float) -> LoadedValues:
    return LoadedValues(q.spec, working_row(q, Q_NEXT), chosen, chosen_value)


@inline
def behaviour(q: Table) -> Probabilities:
    """In the state last loaded."""
    spec = q.spec
    preferences = LoadedValues(spec, working_row(q, PREFERENCES if spec.prefers else Q_NEXT), DRAW, 0.0)
    exponents, weights = working_row(q, EXPONENTS), working_row(q, WEIGHTS)
    return Probabilities(spec, spec.behaviour, q.run.exploration.now, preferences, exponents, weights)


@inline
def target_policy(q: Table) -> Probabilities:
    """In the state last loaded."""
    spec = q.spec
    if spec.target == ON_POLICY:
        return behaviour(q)
    exponents, weights = working_row(q, EXPONENTS), working_row(q, TARGET_WEIGHTS)
    return Probabilities(
        spec, spec.target, q.run.target_epsilon, loaded_values(q, DRAW, 0.0), exponents, weights
    )


@inline
def load_q(agent: Any, q: Table, state: int) -> None:
    """Read Q(state, ·), and the agent's preferences and rate of exploring there."""
    spec, run, values = q.spec, q.run, working_row(q, Q_NEXT)
    read_values(q, state, values)
    if spec.prefers:
        find_preferences(agent, q, state, values)
    if spec.exploration_kind == BY_VISITS:
        run.exploration.now = by_visits(run.exploration, q.buffers.powers, 1 + q.count_in_state(state))
    elif spec.exploration_kind == FUNCTION:
        run.exploration.now = agent.exploration_at(run.steps, run.episodes, 1 + q.count_in_state(state))
    behaviour(q).prepare(q.buffers.fixed_policy + state * spec.actions)
    if spec.target == FIXED_POLICY:
        target_policy(q).prepare(q.buffers.target_policies + int(run.target_start + state * spec.actions))


@inline
def find_preferences(agent: Any, q: Table, state: int, values: Pointer) -> None:
    """They are stored four at a time, as they will be read; a read of four separate stores would stall."""
    spec, state_visits = q.spec, q.count_in_state(state)
    for block in range(padded(spec.actions) // WIDTH):
        four = simd.repeated(ILLEGAL)
        for place in range(WIDTH):
            action = block * WIDTH + place
            if action < spec.actions and (not spec.masked or values[action] >= LOWEST_LEGAL):
                preference = agent.preference(values[action], q.count(state, action), state_visits)
                four = simd.with_item(
                    four, place, max(-LARGEST_PREFERENCE, min(preference, LARGEST_PREFERENCE))
                )
        simd.store(working_row(q, PREFERENCES) + block * WIDTH, four)


@inline
def read_values(q: Table, state: int, values: Pointer) -> None:
    spec = q.spec
    for block in range(padded(spec.actions) // WIDTH):
        total = q.four_values(state, block * WIDTH)
        for table in range(spec.averaged):
            total = total + q.other(spec.fields - 1 - table).four_values(state, block * WIDTH)
        simd.store(values + block * WIDTH, total * (1 / (1 + spec.averaged)))


@inline
def load_terminal(q: Table) -> None:
    """All values are 0, and all actions equally likely."""
    for action in range(padded(q.spec.actions)):
        exists = action < q.spec.actions
        working_row(q, Q_NEXT)[action] = working_row(q, PREFERENCES)[action] = 0.0 if exists else ILLEGAL
        working_row(q, EXPONENTS)[action] = 0.0 if exists else LOWEST_EXPONENT
        working_row(q, WEIGHTS)[action] = working_row(q, TARGET_WEIGHTS)[action] = exists


@inline
def choose_action(q: Table, forced_action: int) -> tuple[int, float]:
    """Draw an action in the state last loaded, unless it is forced, and give its value."""
    drawn, preference = behaviour(q).draw(draw(q.run))
    action = drawn if forced_action == DRAW else forced_action
    is_value = forced_action == DRAW and not q.spec.prefers
    return action, preference if is_value else working_row(q, Q_NEXT)[action]
