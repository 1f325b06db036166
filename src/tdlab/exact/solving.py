"""The optimum of a model, and its best ε-greedy policy: the fixed point of

Q = r + γP[(1 − ε) max Q + ε mean Q].
"""

from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from tdlab.agents.exploration import epsilon_greedy
from tdlab.agents.policies.tabular_policy import Policy
from tdlab.errors import InputError, check_number
from tdlab.exact.evaluation.evaluate import Evaluation
from tdlab.exact.evaluation.markov_reward_process import Values
from tdlab.exact.evaluation.product_mdp import product_mdp
from tdlab.exact.linalg.csr import ROUNDING, largest
from tdlab.exact.mdp.end_components import safe_actions
from tdlab.exact.mdp.matrices import mdp_matrices
from tdlab.exact.mdp.policy_iteration import Candidate, best_actions, iterate_policies, of_best_gain
from tdlab.exact.mdp.value_iteration import FEW_ENTRIES, Backup
from tdlab.problems.build_model import check_model_fits
from tdlab.problems.model import Model, Outcomes
from tdlab.support.arrays import Bools, Floats, Ints
from tdlab.support.files import PathLike

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from tdlab.views.render.document import Report

POLICY_PRECISION = 1e-9
"""The share of the largest value that splitting near ties may cost."""


class Solution:
    """The best that an agent which sees the state can do, while exploring with chance `epsilon`."""

    def __init__(self, model: Model, epsilon: float, values: Values, actions: Ints) -> None:
        self.model = model
        self.epsilon = epsilon
        self.actions = actions
        """(states,): the number of one best action. Following these alone is optimal, at ε = 0."""
        self._values = values
        self.value = values.mean(model.starts.state, model.starts.probability)
        """The expected discounted return from the start."""
        self.v = values.total
        """(states,)"""
        self.relative = bool(np.isinf(self.value)) and model.continuing
        """Whether the value is infinite as the problem never ends, so that `q` holds relative values."""

    def __repr__(self) -> str:
        what = f"best at ε = {self.epsilon:g}" if self.epsilon else "optimum"
        score = f"{self.reward_per_step:.10g} a step" if self.relative else f"{self.value:.10g}"
        return f"<Solution of {self.model.name}: {what} {score}, γ = {self.model.gamma:g}>"

    @cached_property
    def reward_per_step(self) -> float:
        """The optimal gain: the most long-run reward per step, starting afresh after each ending.

        `policy` earns it where γ = 1 and the problem never ends. Elsewhere another policy may be needed.
        """
        model = self.model
        if model.gamma < 1 or not model.continuing:
            return solve(_restarting(model), self.epsilon).reward_per_step
        return float(model.start @ self._values.gain) if self.relative else 0.0

    @property
    def bias(self) -> Floats:
        """(states,): the total reward beyond each state's own gain. It equals `v` wherever that is finite."""
        return self._values.bias

    @cached_property
    def q(self) -> Floats:
        """(states, actions): NaN for an illegal pair.

        If `relative`, it is r − gain + P bias, and -inf for an action that leads to a lower gain.
        """
        mdp, values = mdp_matrices(self.model), self._values
        if self.relative:
            q = mdp.rewards + mdp.expect(values.bias - values.gain)
            q[~of_best_gain(mdp, values.gain)] = -np.inf
        else:
            q = values.averaged(mdp.transitions, mdp.rewards.ravel(), self.model.gamma).total
        return np.where(mdp.legal, q.reshape(mdp.legal.shape), np.nan)

    @cached_property
    def error_bound(self) -> float:
        """No finite `value` or entry of `v` is further than this from the truth."""
        summing = ROUNDING * (2 + np.log2(len(self.model.starts.state)))
        return self._values.error() + float(summing) * largest(self.v[np.isfinite(self.v)])

    @cached_property
    def policy(self) -> Policy:
        """ε-greedy on the best actions, with ties split evenly. It evaluates to `value`."""
        return self._policy(self._best, self.epsilon)

    @cached_property
    def greedy_policy(self) -> Policy:
        """The same actions without exploration."""
        return self._policy(self._best, 0.0)

    @property
    def notes(self) -> tuple[str, ...]:
        """Sentences for a report."""
        notes = []
        if self.model.time_limit is not None:
            notes.append(f"The exact best ignores the time limit of {self.model.time_limit:,} steps.")
        if self.relative:
            notes.append(
                "The problem never ends, so at γ = 1 its values are infinite. Policies are ranked by "
                "reward per step, and Q holds relative values."
            )
        elif self.value == np.inf:
            notes.append("Reward can be collected for ever, so at γ = 1 the best value is infinite.")
        elif self.value == -np.inf:
            notes.append("Every policy may go on losing reward for ever, so at γ = 1 the best value is -inf.")
        return tuple(notes)

    def report(self) -> "Report":
        """What `tdlab solve` prints."""
        from tdlab.views.reports.exact_report import solution_report

        return solution_report(self)

    def plot(self, path: PathLike | None = None, overwrite: bool = False) -> "Figure":
        """The values, on a grid under the best actions. Given a path, it is saved as PNG, SVG or PDF."""
        from tdlab.views.plots.training_figure import answer_figure, shown_or_saved

        return shown_or_saved(lambda pyplot: answer_figure(self, pyplot), path, overwrite)

    def _repr_html_(self) -> str:
        return self.report()._repr_html_()

    def _policy(self, best: Bools, epsilon: float) -> Policy:
        preferences = np.where(self.model.legal, best, np.nan)
        return Policy(
            product_mdp(self.model).rows, epsilon_greedy(preferences, epsilon), self.q, None, self.actions
        )

    @cached_property
    def _best(self) -> Bools:
        gamma = self.model.gamma
        tolerance = 1e-12 if gamma == 1 else min(max(POLICY_PRECISION * (1 - gamma), 16 * ROUNDING), 1e-12)
        tied = best_actions(mdp_matrices(self.model), self._values, gamma, tolerance)
        if gamma < 1:
            return tied
        # Undiscounted, actions can each be tied and yet lose together, by going round for ever.
        one: Bools = self.actions[:, None] == np.arange(self.model.n_actions)
        slack = POLICY_PRECISION * largest(self.v[np.isfinite(self.v)])
        for _ in range(3):
            if np.array_equal(tied, one):
                break
            worse = ~(Evaluation(self.model, self._policy(tied, self.epsilon)).v >= self.v - slack)
            if not worse.any():
                return tied
            tied = np.where(worse[:, None], one, tied)
        return one


def solve(model: Model, epsilon: float = 0, tolerance: float = 0) -> Solution:
    """The optimal values and policy, or with `epsilon` the best among ε-greedy policies.

    By default the answer is as exact as rounding allows. With γ < 1, a `tolerance` lets the work stop
    as soon as the error is certain to be no more than that.
    """
    epsilon, tolerance = check_number("epsilon", epsilon, 0, 1), check_number("tolerance", tolerance, 0)
    if model.hidden:
        raise InputError(f"{model.name} has hidden state; solve its fully_observed() form, or search it.")
    table, gamma = mdp_matrices(model), model.gamma
    backup = Backup(table, table.legal_rewards, table.legal, gamma, epsilon)
    if gamma == 1:
        best = iterate_policies(product_mdp(model), backup, safe_actions(table, epsilon > 0))
        values = Values(best.values.gain, lambda: best.values.bias, lambda: _undiscounted_error(backup, best))
        return Solution(model, epsilon, values, best.actions)

    actions, enough = table.legal.argmax(axis=1), 0.9 * tolerance * (1 - gamma)
    may_mix = table.transitions.nnz > FEW_ENTRIES and not table.ends.any()
    if may_mix and (found := backup.extrapolate(actions, enough)):
        v, residual = found
    else:
        v = _sweep_from_below(backup, actions, enough)
        residual = backup.residual(v, actions)
        if residual > max(enough, 8 * ROUNDING * largest(v)):
            best = iterate_policies(product_mdp(model), backup, actions)
            v, actions = best.values.bias, best.actions
            residual = backup.residual(v, actions)
    # The backup contracts by γ, so v is within its residual / (1 − γ) of the fixed point.
    rounding = 2 * table.rounding * (largest(v) + epsilon * largest(table.rewards))
    error = (residual + rounding) / (1 - gamma)
    return Solution(model, epsilon, Values.finite(v, lambda: error), actions)


def _restarting(model: Model) -> Model:
    """The undiscounted problem in which every ending leads to a new start."""
    table, starts = model.outcomes, model.starts
    if model.continuing:
        return replace(model, gamma=1.0)
    copies = np.where(table.terminated, len(starts.state), 1)
    check_model_fits(f"{model.name}, restarted,", int(copies.sum()), "give it fewer start states")
    table = Outcomes._make(column.repeat(copies) for column in table)
    ends, n_ends = table.terminated, np.count_nonzero(model.outcomes.terminated)
    table.probability[ends] *= np.tile(starts.probability, n_ends)
    table.next_state[ends] = table.observation[ends] = np.tile(starts.state, n_ends)
    return replace(model, gamma=1.0, outcomes=table._replace(terminated=np.zeros_like(ends)))


def _sweep_from_below(backup: Backup, actions: Ints, enough: float) -> Floats:
    """From a value that is too low everywhere, news is always good, and the best action passes it on."""
    at_once = backup.apply(np.zeros(len(actions)), actions)
    v = np.full(len(actions), min(at_once.min(), 0) / (1 - backup.gamma))
    if backup.mdp.transitions.nnz > FEW_ENTRIES or not backup.settle(v, actions, enough):
        backup.sweep(v, actions, enough)
    return v


def _undiscounted_error(backup: Backup, best: Candidate) -> float:
    """The error of the policy's evaluation, and what its near ties could add over its expected steps."""
    mdp, values = backup.mdp, best.values
    finite, states = values.gain == 0, np.arange(len(best.actions))
    q = values.averaged(mdp.transitions, backup.rewards.ravel()).total.reshape(mdp.legal.shape)[finite]
    missed = np.zeros(len(states))
    missed[finite] = (
        np.where(mdp.legal[finite], q, -np.inf).max(axis=1) - q[states[: len(q)], best.actions[finite]]
    )
    return values.error() + largest(best.chain.values(missed * ~best.chain.recurrent).bias)
