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
from tdlab.exact.evaluation.evaluate import NO_BOUND
from tdlab.exact.evaluation.markov_reward_process import Values
from tdlab.exact.evaluation.product_mdp import product_mdp
from tdlab.exact.mdp.certificate import certify
from tdlab.exact.mdp.end_components import safe_actions
from tdlab.exact.mdp.high_precision import Answer, is_small, refine
from tdlab.exact.mdp.matrices import mdp_matrices
from tdlab.exact.mdp.policy_iteration import blend, discounted_optimum, iterate_policies, of_best_gain
from tdlab.exact.mdp.ties import break_ties
from tdlab.exact.mdp.value_iteration import Backup
from tdlab.problems.build_model import check_model_fits
from tdlab.problems.model import Model, Outcomes
from tdlab.support.arrays import Bools, Floats, Ints
from tdlab.support.files import PathLike

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from tdlab.views.render.document import Report

MAX_RIVALS = 5


class Solution:
    """The best that an agent which sees the state can do, while exploring with probability `epsilon`."""

    horizon: int | None = None

    def __init__(self, model: Model, epsilon: float, answer: Answer) -> None:
        self.model = model
        self.epsilon = epsilon
        self._values, self._start, self._found = answer
        self.value = float(self._start.total[0])
        """The expected discounted return from the start."""
        self.v = self._values.total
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
        return float(self._start.gain[0])

    @property
    def actions(self) -> Ints:
        """(states,): the number of one best action. Following these alone is optimal, at ε = 0."""
        return self._best[1]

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
            q[~of_best_gain(Backup.of(mdp, 1, 0), values.gain)] = -np.inf
        else:
            q = values.averaged(mdp.transitions, mdp.rewards.ravel(), self.model.gamma).total
        return np.where(mdp.legal, q.reshape(mdp.legal.shape), np.nan)

    @cached_property
    def error_bound(self) -> float:
        """No finite `value` or entry of `v` is further from the truth, nor, if `relative`, the gain."""
        of_gain = float(self._start.gain_errors[0]) if self.relative else 0
        return max(self._values.error_bound, self._start.error_bound, of_gain)

    @cached_property
    def policy(self) -> Policy:
        """ε-greedy on the best actions that end soonest, split evenly. It evaluates to `value`."""
        return self._policy(self.epsilon)

    @cached_property
    def greedy_policy(self) -> Policy:
        """The same actions without exploration."""
        return self._policy(0.0)

    @property
    def first_policy(self) -> Policy:
        """`greedy_policy`, or with a horizon its first step."""
        return self._policy(0.0)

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
        if self._values.in_doubt or self._start.in_doubt:
            notes.append(NO_BOUND)
        return tuple(notes)

    def report(self) -> "Report":
        """What `tdlab solve` prints."""
        from tdlab.views.reports.exact_report import solution_report

        return solution_report(self)

    def plot(self, path: PathLike | None = None, overwrite: bool = False) -> "Figure":
        """The values, on a grid under the best actions. Given a path, it is saved as PNG, SVG or PDF."""
        from tdlab.views.plots.exact_figure import answer_figure
        from tdlab.views.style import shown_or_saved

        return shown_or_saved(lambda pyplot: answer_figure(self, pyplot), path, overwrite)

    def _repr_html_(self) -> str:
        return self.report()._repr_html_()

    def _policy(self, epsilon: float) -> Policy:
        preferences = np.where(self.model.legal, self._best[0], np.nan)
        return Policy(
            product_mdp(self.model).rows, epsilon_greedy(preferences, epsilon), self.q, None, self.actions
        )

    @cached_property
    def _best(self) -> tuple[Bools, Ints]:
        return break_ties(self.model, self.epsilon, self._values, self._found)


def solve(model: Model, epsilon: float = 0, tolerance: float = 0) -> Solution:
    """The optimal values and policy, or with `epsilon` the best among ε-greedy policies.

    By default the answer is as exact as rounding allows. With γ < 1, a `tolerance` lets the work stop
    as soon as the error is certain to be no more than that.
    """
    epsilon, tolerance = check_number("epsilon", epsilon, 0, 1), check_number("tolerance", tolerance, 0)
    if model.hidden:
        raise InputError(f"{model.name} has hidden state; solve its fully_observed() form, or search it.")
    backup = Backup.of(mdp_matrices(model), model.gamma, epsilon)
    if model.gamma == 1:
        values, actions = _undiscounted_optimum(model, backup)
    else:
        values, actions = discounted_optimum(
            lambda: product_mdp(model), backup, backup.allowed.argmax(axis=1), tolerance
        )
    answer = Answer(values, values.mean(model.starts.state, model.starts.probability), actions)
    enough = model.gamma < 1 and tolerance > 0 and values.error_bound <= tolerance
    if (
        is_small(model, np.arange(model.n_states))
        and not enough
        and not (values.accurate and answer.start.accurate)
    ):
        answer = refine(model, model.legal.astype(np.float64), epsilon, actions) or answer
    return Solution(model, epsilon, answer)


def _undiscounted_optimum(model: Model, backup: Backup) -> tuple[Values, Ints]:
    """Policy iteration cannot see an advantage below rounding, which may add up over very many steps.

    The search for a proof meets the policy that gains most in that way, so that one is tried too.
    """
    product = product_mdp(model)
    best = iterate_policies(product, backup, safe_actions(backup.mdp, backup.epsilon > 0))
    values, rival = certify(backup, best, model.continuing)
    for _ in range(MAX_RIVALS):
        if values.accurate or (better := blend(product, backup, best, rival)) is best:
            break
        best = iterate_policies(product, backup, better.actions)
        values, rival = certify(backup, best, model.continuing)
    return values, best.actions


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
