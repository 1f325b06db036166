"""The best stochastic policy for a given memory, by climbing the gradient of the exact value.

Where states look alike, a coin can beat every deterministic rule (Singh, Jaakkola and Jordan, 1994). The
value has local maxima, so the climb is restarted until it stops finding better ones.
"""

import math
from dataclasses import replace
from typing import Any

import numpy as np
from scipy.optimize import OptimizeResult, minimize

from tdlab.agents.policies.tabular_policy import Policy
from tdlab.exact.evaluation.evaluate import OCCUPANCY_GAMMA
from tdlab.exact.evaluation.product_mdp import product_mdp
from tdlab.exact.linalg.rounding import TIED
from tdlab.exact.linalg.solve_chain import System
from tdlab.exact.pomdp.belief.optimum import BeliefOptimum
from tdlab.exact.pomdp.belief.search import PRECISION
from tdlab.exact.pomdp.histories import histories
from tdlab.exact.pomdp.policy_search import BestPolicy
from tdlab.exact.pomdp.score import Score
from tdlab.exact.pomdp.search_kernels import sweep_policy
from tdlab.exact.pomdp.state_memory_graph import state_memory_graph
from tdlab.exact.solving import Solution
from tdlab.jit.clock import Clock
from tdlab.problems.model import Model
from tdlab.support.arrays import Floats

_IDLE_CLIMBS = 12
_MAX_ROWS_TRIED = 100
_LEAST_WEIGHT = 1e-9


def best_stochastic(
    model: Model, deterministic: BestPolicy, ceiling: BeliefOptimum | Solution, seconds: float
) -> BestPolicy:
    """A policy with the same memory as `deterministic`, and at least as good.

    `ceiling` gives the only bound: the belief optimum, or failing that the fully observed one.
    """
    clock, rows, best = Clock(seconds), deterministic.policy.rows, deterministic
    climber = _Climber(model, rows.memory, rows.remember_actions, clock)
    if isinstance(ceiling, BeliefOptimum):
        bound = ceiling.upper_bound
    else:
        bound = ceiling.value + (ceiling.error_bound if math.isfinite(ceiling.value) else 0)

    def proved() -> bool:
        gap = bound - best.value + best.score.error
        return math.isfinite(best.value) and gap <= PRECISION * abs(best.value)

    random, climbs, idle = np.random.default_rng(0), 0, 0
    while idle < _IDLE_CLIMBS and not proved() and not climber.out_of_time:
        noise = random.exponential(size=rows.legal.shape) / rows.legal.shape[1]
        if climbs % 2 == 0:
            start = best.policy.probabilities + 0.3 * noise
        else:
            start = rows.uniform if climbs == 1 else noise
        policy = Policy(rows, climber.climb(start))
        score = Score.of(model, policy)
        better = score.beats(best.score)
        climbs, idle = climbs + 1, 0 if better else idle + 1
        best = replace(best, policy=policy, score=score) if better else best
    per_step = None if math.isfinite(best.value) else float(model.outcomes.reward.max())
    return BestPolicy(
        model, best.policy, best.score, proved(), max(bound, best.value), per_step, stochastic=True
    )


class _Climber:
    """A row's probabilities are its weights over their sum, so that L-BFGS-B can reach the edges."""

    def __init__(self, model: Model, memory: int, remember_actions: bool, clock: Clock) -> None:
        self._product, self._clock = product_mdp(model, memory, remember_actions), clock
        self._graph = state_memory_graph(model, histories(model, memory, remember_actions))
        self._legal = self._product.rows.legal
        # A slight discount keeps values finite, and ranks endless policies by their gain.
        self._gamma = float(model.gamma) if model.gamma < 1 else OCCUPANCY_GAMMA
        self._values: Floats | None = None
        self._seconds_per_step = 0.0

    @property
    def out_of_time(self) -> bool:
        return self._clock.left <= 3 * self._seconds_per_step

    def climb(self, start: Floats) -> Floats:
        weights = np.clip(start / start.max(axis=1, keepdims=True), _LEAST_WEIGHT, 1)[self._legal]
        scale = abs(self._value_and_gradient(weights)[0]) or 1.0

        def loss(weights: Floats) -> tuple[float, Floats]:
            """Squashed, since a step too far can meet a value a million times as large."""
            value, gradient = self._value_and_gradient(weights)
            return -math.asinh(value / scale), -gradient / math.hypot(value, scale)

        def stop_in_time(intermediate_result: OptimizeResult) -> None:
            if self.out_of_time:
                raise StopIteration

        options: Any = {"ftol": 1e-13, "gtol": 1e-10, "maxiter": 1000}
        bounds = [(_LEAST_WEIGHT, 1)] * len(weights)
        found = minimize(
            loss, weights, jac=True, method="L-BFGS-B", bounds=bounds, callback=stop_in_time, options=options
        )
        return self._decided(
            self._probabilities(np.where(found.x > _LEAST_WEIGHT, found.x, 1e-100))[0].round(12)
        )

    def _decided(self, policy: Floats) -> Floats:
        """Make a row deterministic wherever that loses nothing."""
        drawing = np.flatnonzero(policy.max(axis=1) < 1)
        if len(drawing) > _MAX_ROWS_TRIED:
            return policy
        value = self._value_and_gradient(policy[self._legal])[0]
        floor = value - TIED * abs(value)
        for row in drawing:
            tried = policy.copy()
            tried[row] = np.arange(policy.shape[1]) == policy[row].argmax()
            if not self.out_of_time and self._value_and_gradient(tried[self._legal])[0] >= floor:
                policy = tried
        return policy

    def _probabilities(self, weights: Floats) -> tuple[Floats, Floats]:
        table = np.zeros(self._legal.shape)
        table[self._legal] = weights
        totals = table.sum(axis=1, keepdims=True)
        return table / totals, totals

    def _value_and_gradient(self, weights: Floats) -> tuple[float, Floats]:
        """∂V/∂π(row, a) is Q(s, a) summed over the discounted visits to the row's states."""
        began, product, (policy, totals) = Clock.now(), self._product, self._probabilities(weights)
        choices = product.choices(policy[None])
        system = System(product.policy_transitions(choices), self._gamma)
        self._values = values = system.solve(product.expected(choices, product.mdp.rewards), self._values)
        visits, row_q = system.solve(product.start, transposed=True), np.zeros_like(policy)
        sweep_policy(self._graph, self._gamma, policy, values.copy(), visits, row_q, np.zeros(len(policy)), 1)
        gradient = (row_q - (policy * row_q).sum(axis=1, keepdims=True)) / totals
        self._seconds_per_step = Clock.now() - began
        return float(values[0]), gradient[self._legal]
