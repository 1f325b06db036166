"""The best plan for n steps: V₀ = 0, Qₖ = r + γPVₖ₋₁, and Vₖ = (1 − ε) max Qₖ + ε mean Qₖ."""

from functools import cached_property

import numpy as np

from tdlab.agents.exploration import epsilon_greedy, greedy_actions
from tdlab.agents.policies.plan import MAX_PLAN_STEPS, Plan
from tdlab.errors import InputError, check_count, check_number
from tdlab.exact.evaluation.evaluate_plan import PlanEvaluation
from tdlab.exact.evaluation.markov_reward_process import Values
from tdlab.exact.evaluation.product_mdp import product_mdp
from tdlab.exact.linalg.rounding import CANCELLED, largest
from tdlab.exact.mdp.high_precision import Answer
from tdlab.exact.mdp.matrices import mdp_matrices
from tdlab.exact.mdp.ties import CLOSEST_TIE
from tdlab.exact.solving import Solution
from tdlab.problems.model import Model
from tdlab.support.arrays import Bools, Floats, Ints, check_fits

_BYTES_PER_PAIR = 64
"""For each step: Q, two policies, and the copies that evaluating one takes."""


class BestPlan(Solution):
    """`policy` and `greedy_policy` go by the steps left. `v`, `q` and `actions` are for the first step."""

    horizon: int

    def __init__(self, model: Model, epsilon: float, values: Values, q: Floats, best: Bools) -> None:
        start = values.mean(model.starts.state, model.starts.probability)
        super().__init__(model, epsilon, Answer(values, start, best[0].argmax(axis=1)))
        self.horizon, self._q, self._tied = len(q), q, best

    def __repr__(self) -> str:
        return super().__repr__().replace(", γ =", f" within {self.horizon:,} steps, γ =")

    @cached_property
    def q(self) -> Floats:
        return np.asarray(self._q[0])

    @cached_property
    def policy(self) -> Plan:  # type: ignore[override]
        return self._plan(self.epsilon)

    @cached_property
    def greedy_policy(self) -> Plan:  # type: ignore[override]
        return self._plan(0.0)

    @cached_property
    def reward_per_step(self) -> float:
        """That of `policy`, starting afresh after each ending and at the horizon."""
        return PlanEvaluation(self.model, self.policy).reward_per_step

    @property
    def notes(self) -> tuple[str, ...]:
        limit = self.model.time_limit
        return super().notes if limit is not None and limit < self.horizon else ()

    @cached_property
    def _best(self) -> tuple[Bools, Ints]:
        return self._tied[0], self._found

    def _plan(self, epsilon: float) -> Plan:
        probabilities = epsilon_greedy(np.where(self.model.legal, self._tied, np.nan), epsilon)
        return Plan(product_mdp(self.model).rows, np.ascontiguousarray(probabilities), self._q)


def best_plan(model: Model, horizon: int, epsilon: float = 0) -> BestPlan:
    """Among tied actions it takes those that end soonest, as `solve` does."""
    horizon = check_count("horizon", horizon, 1, MAX_PLAN_STEPS)
    epsilon = check_number("epsilon", epsilon, 0, 1)
    if model.hidden:
        raise InputError(
            f"{model.name} has hidden state, and a plan goes by the state; solve its fully_observed() form, "
            f"or load it with steps_left={horizon} (--steps-left) and leave out the horizon."
        )
    size = horizon * model.legal.size * _BYTES_PER_PAIR
    check_fits(f"a plan of {horizon:,} steps for {model.name}", size, "give a shorter horizon")
    mdp, shape = mdp_matrices(model), (horizon, *model.legal.shape)
    q, best, counts = np.empty(shape), np.empty(shape, np.bool_), mdp.legal.sum(axis=1)

    def explored(table: Floats) -> Floats:
        highest: Floats = np.fmax.reduce(table, axis=1)
        return highest + epsilon * (np.nansum(table, axis=1) / counts - highest) if epsilon else highest

    v = np.zeros(len(counts))
    length = np.zeros(len(counts))
    error = 0.0
    may_end = mdp.ends.any()
    at_each_step = 2 * mdp.rounding * epsilon * largest(mdp.rewards) + mdp.reward_errors.max()
    for step in reversed(range(horizon)):
        q[step] = mdp.legal_rewards + model.gamma * mdp.expect(v)
        later, v = largest(v), explored(q[step])
        error = model.gamma * error + 2 * mdp.rounding * (later + largest(v)) + at_each_step
        top = np.fmax.reduce(q[step], axis=1, keepdims=True)
        best[step] = q[step] >= top - 4 * CANCELLED * np.abs(top)
        if may_end:
            lengths = np.where(mdp.legal, 1 + mdp.expect(length), np.nan)
            best[step] = greedy_actions(np.where(best[step], -lengths, np.nan), CLOSEST_TIE * horizon)
            shortest = lengths.min(axis=1, where=best[step], initial=np.inf)
            length = (1 - epsilon) * shortest + epsilon * np.nansum(lengths, axis=1) / counts
    return BestPlan(model, epsilon, Values.finite(v, lambda: np.full(len(v), error)), q, best)
