"""The learning step. The many-run loop, `Learner`, live environments and logs all call this one.

Once an action has brought R and S′, they call `observe`, the behaviour's `weigh`, and `learn`, in that order.
What is learned is up to the method, which is `agent` here: see agents/methods.
"""

import math
from typing import Any

from tdlab.jit.compiler import inline
from tdlab.jit.primitives import rarely
from tdlab.jit.structs import build, struct
from tdlab.kernels.behaviour.action_selection import (
    behaviour,
    choose_action,
    load_q,
    load_terminal,
    loaded_values,
    target_policy,
)
from tdlab.kernels.behaviour.probabilities import Probabilities
from tdlab.kernels.run_state import BY_VISITS, DRAW, FUNCTION, NO_TRACE, TERMINAL, Method
from tdlab.kernels.schedule_values import by_visits, scheduled, tick
from tdlab.kernels.values.features import weigh_point
from tdlab.kernels.values.rows import Values
from tdlab.kernels.values.table import Table
from tdlab.kernels.values.traces import LARGEST_CHANGE

DIVERGED_ABOVE = 1e9
"""A TD error this many times the largest reward or initial value means that the table has diverged."""


@struct
class Step:
    """(S, A, R, S′, A′). After a termination, S′ is a state in which every value is 0."""

    state: int
    action: int
    reward: float
    next_state: int
    next_action: int
    terminated: bool
    """A time limit is no termination."""
    next_values: Values
    """Q(S′, ·), as it was when A′ was chosen."""
    next_probabilities: Probabilities
    """π(· | S′)"""
    alpha: float
    gamma: float
    time: int
    """How many steps the run took before this one."""
    episode: int

    def with_reward(self, reward: float) -> "Step":
        """The same step with another reward, as for shaping."""
        return Step(
            self.state,
            self.action,
            float(reward),
            self.next_state,
            self.next_action,
            self.terminated,
            self.next_values,
            self.next_probabilities,
            self.alpha,
            self.gamma,
            self.time,
            self.episode,
        )

    def __repr__(self) -> str:
        shown = "state", "action", "reward", "next_state", "next_action", "terminated", "alpha", "gamma"
        return f"Step({', '.join([f'{name}={getattr(self, name)}' for name in shown])})"


@inline
def agent_of(method: Method, q: Table) -> Any:
    """The `self` of the method's functions, for one run."""
    number = q.run.number
    shapes = method.shapes + 4 * method.n_arrays * number
    return build(method.code, method.records[number], shapes, method.floats, method.ints, q)


@inline
def begin_episode(agent: Any, q: Table, state: int, forced_action: int) -> None:
    run = q.run
    for schedule in (run.alpha, run.exploration):
        if q.spec.by_episodes and schedule.by_episodes:
            schedule.now = scheduled(schedule.kind, schedule, float(run.episodes))
    run.state = state
    weigh_point(agent, q, state)
    run.action = act(agent, q, state, forced_action)
    run.in_episode = True


@inline
def act(agent: Any, q: Table, state: int, forced_action: int) -> int:
    load_q(agent, q, state)
    behaviour(q).weigh()
    return choose_action(q, forced_action)[0]


@inline
def observe(agent: Any, q: Table, next_state: int, terminated: bool) -> None:
    """Count the step, and read Q(S′, ·)."""
    run = q.run
    q.count_visit(run.state, run.action)
    run.steps += 1
    tick(q.spec.exploration_kind, run.exploration, run.steps)
    if not rarely(terminated):
        weigh_point(agent, q, next_state)
        load_q(agent, q, next_state)
    elif q.spec.checks_tables:
        load_terminal(q)


@inline
def learn(
    agent: Any, q: Table, reward: float, next_state: int, terminated: bool, forced_action: int
) -> tuple[float, float]:
    """Choose A′, let the method learn from (S, A, R, S′, A′), and move on. Returns the target and δ.

    A time limit is no termination: the step is learned as any other, and then `end_episode` drops A′.
    """
    spec, run = q.spec, q.run
    if spec.alpha_kind == BY_VISITS:
        run.alpha.now = by_visits(run.alpha, q.buffers.powers, q.count(run.state, run.action))
    elif spec.alpha_kind == FUNCTION:
        run.alpha.now = agent.alpha_at(run.steps - 1, run.episodes, q.count(run.state, run.action))
    if spec.learns:
        agent.begin_step()

    next_action, next_value = 0, 0.0
    if not rarely(terminated):
        next_action, next_value = (
            (DRAW, 0.0) if spec.chooses_after_update else choose_action(q, forced_action)
        )
    step = Step(
        run.state,
        run.action,
        reward,
        TERMINAL if spec.checks_tables and terminated else next_state,
        next_action,
        terminated,
        loaded_values(q, next_action, next_value),
        target_policy(q),
        run.alpha.now,
        run.gamma,
        run.steps - 1,
        run.episodes,
    )
    target, delta = agent.update(q, step) if spec.learns else (math.nan, math.nan)
    if spec.chooses_after_update and not rarely(terminated):
        next_action = act(agent, q, next_state, forced_action)

    # A built-in one-step table only ever moves part of the way to a target, so it cannot diverge.
    diverged = spec.checked and abs(delta) > LARGEST_CHANGE
    if spec.trace != NO_TRACE or spec.features:
        run.scale = max(run.scale, abs(reward))
        diverged = abs(delta) > DIVERGED_ABOVE * run.scale
    if rarely(diverged):
        run.diverged = True
        run.alarm = 0

    tick(spec.alpha_kind, run.alpha, run.steps)
    run.state = next_state
    run.action = next_action
    return target, delta


@inline
def end_episode(agent: Any, q: Table) -> None:
    if q.spec.learns:
        agent.end_episode(q)
    if q.spec.trace != NO_TRACE:
        q.traces.restart(0.0)
    q.run.in_episode = False
