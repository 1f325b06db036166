"""The learning step. The many-run loop, `Learner`, live environments and logs all call this one.

Once an action has brought R and S′, they call `look_ahead`, `weigh` and `learn`, in that order.
"""

import math

from tdlab.jit.compiler import inline
from tdlab.jit.pointers import rarely
from tdlab.jit.rng import below, draw
from tdlab.kernels import n_step, traces
from tdlab.kernels.acting import choose_action, consider, weigh
from tdlab.kernels.schedules import by_visits, scheduled, tick
from tdlab.kernels.state import (
    BY_VISITS,
    NO_TRACE,
    Q_LEARNING,
    SECOND_VALUE,
    TRUE_ONLINE,
    VALUE,
    VISITS,
    KernelSpec,
    Run,
    Store,
)
from tdlab.kernels.table import action_value, active_row, add_to_weights, n_active
from tdlab.kernels.targets import bootstrap, double_bootstrap, was_greedy

DIVERGED_ABOVE = 1e9
"""A TD error this many times the largest reward or initial value means that the table has diverged."""


@inline
def begin_episode(variant: KernelSpec, run: Run, store: Store, state: int, dictated: int) -> None:
    for schedule in (run.alpha, run.exploration):
        if schedule.by_episodes:
            schedule.now = scheduled(schedule.kind, schedule, float(run.episodes))
    run.state = state
    consider(variant, run, store, state)
    weigh(variant, store)
    run.action, _ = choose_action(variant, run, store, dictated)
    run.old_value = 0.0
    run.in_episode = True


@inline
def look_ahead(variant: KernelSpec, run: Run, store: Store, next_state: int, terminated: bool) -> None:
    """Count the step, and consider the actions in S′."""
    add_to_weights(variant, run, store, run.state, run.action, VISITS, 1.0)
    run.steps += 1
    tick(variant.exploration_kind, run.exploration, run.steps)
    if not rarely(terminated):
        consider(variant, run, store, next_state)


@inline
def learn(
    variant: KernelSpec,
    run: Run,
    store: Store,
    reward: float,
    next_state: int,
    terminated: bool,
    dictated: int,
) -> tuple[float, float]:
    """Choose A′, learn from (S, A, R, S′, A′) and move on. Returns the target and δ.

    A time limit is no termination: the step is learned as any other, and then `end_episode` drops A′.
    """
    alpha = step_size(variant, run, store)
    tick(variant.alpha_kind, run.alpha, run.steps)
    if variant.double:
        run.updated_table = SECOND_VALUE * below(draw(run), 2)  # VALUE is 0

    next_action = 0
    future = 0.0
    if not rarely(terminated):
        next_action, next_value = choose_action(variant, run, store, dictated)
        if variant.double:
            future = double_bootstrap(variant, run, store, next_state, next_action)
        else:
            future = bootstrap(variant, run, store, next_value)

    if variant.n_step:
        n_step.wait(run, store, reward, alpha)
        run.bootstrap = future
        target, delta = (
            n_step.update_oldest(variant, run, store) if run.waiting == run.n else (math.nan, math.nan)
        )
    else:
        table = run.updated_table if variant.double else VALUE
        value = action_value(variant, run, store, run.state, run.action, table)
        target = reward + run.gamma * future
        delta = target - value
        if variant.trace == NO_TRACE:
            add_to_weights(variant, run, store, run.state, run.action, table, alpha * delta)
        else:
            if variant.trace == TRUE_ONLINE:
                traces.true_online_update(variant, run, store, alpha, delta, value)
                run.old_value = future
            else:
                traces.traced_update(variant, run, store, alpha, delta)
            # Watkins: what follows an exploring action says nothing about the greedy policy.
            cut = variant.rule == Q_LEARNING and not was_greedy(variant, store, next_action)
            traces.decay(variant, run, store, 0.0 if cut else run.trace_decay)

    # A one-step table only ever moves part of the way to a target, so it cannot diverge.
    if variant.trace != NO_TRACE or variant.tilings:
        run.scale = max(run.scale, abs(reward))
        if abs(delta) > DIVERGED_ABOVE * run.scale:
            run.diverged = True
            run.alarm = 0

    run.state = next_state
    run.action = next_action
    return target, delta


@inline
def step_size(variant: KernelSpec, run: Run, store: Store) -> float:
    """α for this step, shared among the active rows."""
    alpha: float = run.alpha.now
    if variant.alpha_kind == BY_VISITS:
        visits = active_row(variant, run, store, run.state, 0)[VISITS * variant.actions + run.action]
        alpha = by_visits(run.alpha, store.powers, visits)
    return alpha / n_active(variant)


@inline
def end_episode(variant: KernelSpec, run: Run, store: Store) -> None:
    if variant.trace != NO_TRACE:
        traces.restart(variant, run, store, 0.0)
    if variant.n_step:
        while run.waiting:
            n_step.update_oldest(variant, run, store)
    run.episodes += 1
    run.in_episode = False
