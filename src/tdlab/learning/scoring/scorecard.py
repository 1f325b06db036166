"""How a result's policies are scored for a report, and the exact answers that stand beside them."""

from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from tdlab.errors import InputError
from tdlab.exact.solving import Solution, solve
from tdlab.kernels import run_state
from tdlab.learning.learned_policies import last_epsilons
from tdlab.learning.scoring.reference_values import (
    Best,
    References,
    limiting_table,
    main_measure,
    never_ends_undiscounted,
)
from tdlab.learning.scoring.score_runs import product_for
from tdlab.problems.live_environment import Sampled
from tdlab.problems.model import DEFAULT_MAX_STEPS, Model
from tdlab.support.arrays import Floats

if TYPE_CHECKING:
    from tdlab.learning.result import Result

CONTINUING_HORIZON = 1_000
"""Where play never ends, rollouts stop here."""
LONG_EPISODE = 10_000
"""A rollout goes beyond this only as far as the whole training did."""
LATE = 0.1
"""The share of training that counts as its end."""
FEW_OUTCOMES = 10_000
"""On a model this small the scores are always exact."""
QUICK_OUTCOMES = 500_000
"""Summed over the runs, this many outcomes are evaluated in a few seconds."""
MIN_EPISODES, MAX_EPISODES = 5, 2_000
STEPS_PER_OUTCOME = 100
"""With this many steps for each outcome, evaluating a run takes at most a few times as long as it did."""


class Scorecard:
    """Scores are exact on a model, unless that would take far longer than the training did.

    `exact=True` insists on them, and `exact=False` uses rollouts.
    """

    def __init__(self, result: "Result", exact: bool | None = None) -> None:
        self.result = result
        problem = result.problem
        if exact:
            product_for(problem, result.agent)
        self.model = problem if isinstance(problem, Model) else None
        self.wanted = exact
        self.references = References(problem)
        self._played: dict[bool, Result] = {}

    @cached_property
    def exact(self) -> bool:
        if self.model is None or self.wanted is not None:
            return bool(self.wanted)
        # Memory multiplies the pairs by about the number of histories that end in one observation.
        growth = len(self.result.rows) / self.model.n_observations
        size = max(len(self.model.outcomes.pair), growth * self.model.legal.size)
        allowed = max(QUICK_OUTCOMES / self.result.runs, self.result.steps.mean() / STEPS_PER_OUTCOME)
        if size > max(FEW_OUTCOMES, allowed):
            return False
        try:
            product_for(self.model, self.result.agent)
        except InputError:  # too many histories, which must not cost the user the report
            return False
        return True

    @property
    def measure(self) -> str:
        """What the runs are ranked by."""
        if self.exact:
            return main_measure(self.result.problem)
        return "reward_per_step" if never_ends_undiscounted(self.result.problem) else "value"

    def scores(
        self, measure: str | None = None, exploring: bool = False, horizon: int | None = None
    ) -> Floats:
        """An exact measure of the policy of each run that got furthest."""
        return self.result.scores(measure, exploring, horizon)[self.result.furthest]

    @cached_property
    def epsilon(self) -> float | None:
        """ε as training left it, where all runs are ε-greedy with the same one."""
        epsilons = last_epsilons(self.result.batch)[self.result.furthest]
        return float(epsilons[0]) if np.ptp(epsilons) == 0 else None

    @cached_property
    def optimum(self) -> Solution | None:
        """For an agent that sees the state."""
        if not (self.model and self.exact):
            return None
        return self.references.solution(0) or solve(self.model.fully_observed())

    @property
    def best_exploring(self) -> Solution | None:
        return self.references.solution(self.epsilon) if self.exact and self.epsilon is not None else None

    @property
    def best_greedy(self) -> Best | None:
        return self.references.greedy(self.result.agent) if self.exact else None

    @cached_property
    def limiting_table(self) -> Floats | None:
        """The exact table that Q tends to, if there is one. Of a followed policy, only the pairs tried."""
        if not self.exact:
            return None
        result, followed = self.result, self.result.followed
        table = limiting_table(result.problem, result.agent, followed)
        return table if table is None or not followed else np.where(result.visits.any(axis=0), table, np.nan)

    @property
    def ways(self) -> list[bool]:
        """The values of `exploring` that give different policies."""
        return [False] if self.epsilon == 0 or self.result.agent.learns_policy else [False, True]

    @property
    def kind(self) -> str:
        """Of the policies that are scored without exploring."""
        return "stochastic" if self.result.agent.learns_policy else "greedy"

    @property
    def can_play(self) -> bool:
        """A saved file holds no environment's code, and no function of features."""
        coded = getattr(self.result.agent.features, "function", True)
        return type(self.result.problem) is not Sampled and coded is not None

    @property
    def continuing(self) -> bool:
        """Where training was too short to tell, fresh play does."""
        told = self.model or self.result.episodes.any()
        return is_continuing(self.result if told else self.played())

    @property
    def horizon(self) -> int:
        """Where a rollout stops."""
        longest = max(LONG_EPISODE, int(self.result.steps.max()))
        return min(self.result.budget.max_steps or CONTINUING_HORIZON, longest)

    def played(self, exploring: bool = False) -> "Result":
        """Fresh episodes with each run's policy: as many as take about a fifth of the steps of training."""
        if exploring not in self._played:
            played = self.result.rollouts(MIN_EPISODES, exploring, self.horizon)
            steps = max(self.result.steps.mean() / 5, 5_000)
            episodes = int(min(steps / played.lengths.mean(), MAX_EPISODES))
            episodes = round(episodes, 1 - len(str(episodes)))  # to one significant digit
            if episodes > MIN_EPISODES:
                played = self.result.rollouts(episodes, exploring, self.horizon)
            self._played[exploring] = played
        return self._played[exploring]

    @cached_property
    def values(self) -> Floats:
        """(runs,): the `measure` of each greedy policy or, failing all else, what the run last earned."""
        if self.exact:
            return self.result.scores()
        curve = "discounted_returns" if self.measure == "value" else "reward_per_step"
        if self.can_play:
            values: Floats = getattr(self.played(), curve).mean(axis=1)
            return values
        return mean_of_last(self.result, curve, LATE)

    @cached_property
    def ranking(self) -> list[int]:
        return rank_runs(self.result, self.values)

    @property
    def shown_run(self) -> tuple[int, str]:
        """The run that a picture shows, and what to call it."""
        if self.result.runs == 1:
            return 0, "the run"
        if self.model and self.model.hidden:
            return self.ranking[0], "the best run"
        return self.ranking[(self.result.furthest.sum() - 1) // 2], "the median run"


def rank_runs(result: "Result", scores: Floats) -> list[int]:
    """The runs that got furthest, best first, and those that diverged last."""
    # Policies that collect reward for ever all have the value inf, and differ in how fast they do.
    rates = result.scores("reward_per_step") if np.isposinf(scores).any() else scores
    order = np.lexsort((-np.where(np.isposinf(scores), rates, 0), -scores, result.diverged))
    runs: list[int] = order[result.furthest[order]].tolist()
    return runs


def is_continuing(result: "Result") -> bool:
    """Without a model: whether every episode ran until a cut that nobody had asked for."""
    if isinstance(result.problem, Model):
        return result.problem.continuing
    if result.problem.time_limit or result.budget.max_steps != DEFAULT_MAX_STEPS or not result.episodes.any():
        return False
    cuts = result.steps // DEFAULT_MAX_STEPS
    return bool(((result.episodes == cuts) & (result.cut_episodes == cuts)).all())


def usual_curve(result: "Result") -> str:
    return "reward_per_step" if is_continuing(result) or not result.episodes.any() else "returns"


def mean_of_last(result: "Result", curve: str, part: float) -> Floats:
    """(runs,): a curve's mean, by episode or by step, over the last `part` of what each run has done."""
    batch, bins = result.batch, np.arange(result.budget.bins)
    done = np.searchsorted(result.budget.bin_ends, batch.spent, "right")[:, None]
    done = done[:1] if np.ptp(done) == 0 else done
    weights: Floats | float = 1.0
    if result.budget.steps and curve != "reward_per_step":
        weights = batch.curves[:, run_state.EPISODES_ENDED]
    elif result.budget.episodes and curve == "reward_per_step":
        weights = result.lengths
    weights = np.where((bins < done) & (bins >= done - np.ceil(part * done)), weights, 0.0)
    with np.errstate(invalid="ignore", over="ignore"):
        means: Floats = np.where(weights > 0, getattr(result, curve) * weights, 0).sum(1) / weights.sum(1)
    return means
