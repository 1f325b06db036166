"""What training gives: tables, curves, policies and their scores."""

from dataclasses import dataclass
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

import numpy as np

from tdlab.agents.agent import Agent
from tdlab.agents.features.coder import Coder
from tdlab.agents.features.tabular import Rows
from tdlab.agents.policies.linear_policy import TilePolicy
from tdlab.agents.policies.tabular_policy import Policy
from tdlab.errors import InputError, check_count
from tdlab.kernels import run_state
from tdlab.learning.budget import Budget
from tdlab.learning.engine.batch import Batch
from tdlab.learning.engine.frozen_runs import rollouts
from tdlab.learning.engine.run_batch import Checkpoints
from tdlab.learning.learned_policies import divergence_message, policy_of, values_named
from tdlab.learning.scoring.score_runs import ROLLOUT_EPISODES, RunScores
from tdlab.learning.scoring.scorecard import Scorecard, rank_runs
from tdlab.learning.scoring.tie_breaking import break_ties
from tdlab.learning.tuning.tune import Tuning
from tdlab.problems import Problem
from tdlab.problems.labelled_outcomes import as_floats
from tdlab.problems.live_environment import Live
from tdlab.problems.model import Model
from tdlab.support.arrays import Bools, Floats, Ints
from tdlab.support.files import PathLike
from tdlab.support.resource_limits import usable_cores

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from tdlab.views.render.document import Report


@dataclass(frozen=True, eq=False, repr=False)
class Result:
    """Many runs of one agent on one problem.

    The curves are (runs, episodes). Under a budget of steps they are (runs, bins) instead, and hold the means
    over the episodes that ended in each of 100 equal bins of steps, or NaN where none did.
    """

    batch: Batch
    checkpoints: Checkpoints
    tuning: Tuning | None = None
    """What pilots chose, and the steps that they took."""
    extended_from: tuple[int, ...] = ()
    """The earlier budgets, where `resume` stretched the default schedules over a larger one."""
    earlier: Checkpoints | None = None
    """Without a model or checkpoints: Q some way before the end, to see whether it was still improving."""

    def __repr__(self) -> str:
        unfinished = "" if self.finished else ", interrupted"
        diverged = f", {self.diverged.sum():,} diverged" if self.diverged.any() else ""
        return (
            f"<Result: {self.agent!r} on {self.problem.name}, {self.runs:,} × {self.budget}, "
            f"seed {self.seed}{unfinished}{diverged}>"
        )

    @property
    def problem(self) -> Problem:
        return self.batch.problem

    @property
    def agent(self) -> Agent:
        """The settings as they were used, with the defaults filled in."""
        return self.batch.agents[0]

    @property
    def budget(self) -> Budget:
        return self.batch.budget

    @property
    def seed(self) -> int:
        return self.batch.seed

    @property
    def runs(self) -> int:
        return len(self.batch.records)

    @property
    def rows(self) -> Rows | Coder:
        """What the rows of `q` stand for (see its `labels`), or the tiles behind `weights`."""
        return self.batch.layout.rows

    @property
    def rows_are_states(self) -> bool:
        hidden = isinstance(self.problem, Model) and self.problem.hidden
        return isinstance(self.rows, Rows) and not (hidden or self.rows.remembers)

    @property
    def followed(self) -> Policy | None:
        """The fixed policy that the runs followed, if they were given one."""
        if self.batch.followed is None or isinstance(self.rows, Coder):
            return None
        return Policy(self.rows, self.batch.followed)

    @cached_property
    def q(self) -> Floats:
        """(runs, rows, actions), NaN for illegal pairs."""
        return values_named(self.batch, "q")

    @cached_property
    def weights(self) -> Floats:
        """(runs, features, actions): with `features`, and in place of `q` for continuous observations."""
        return values_named(self.batch, "weights")

    @cached_property
    def visits(self) -> Ints:
        """(runs, rows, actions): how often each pair was learned from."""
        return self.batch.visits()

    @cached_property
    def method_state(self) -> dict[str, Any]:
        """Each `Number`, `Array` and `Table` that the method declares, with the run first."""
        return self.batch.method_state()

    @cached_property
    def returns(self) -> Floats:
        """Plain sums of rewards."""
        return self.batch.curve(run_state.RETURNS)

    @cached_property
    def discounted_returns(self) -> Floats:
        """By the problem's γ."""
        return self.batch.curve(run_state.DISCOUNTED_RETURNS)

    @cached_property
    def lengths(self) -> Floats:
        return self.batch.curve(run_state.LENGTHS)

    @cached_property
    def reward_per_step(self) -> Floats:
        return self.batch.curve(run_state.REWARDS) if self.budget.steps else self.returns / self.lengths

    @property
    def steps(self) -> Ints:
        """(runs,)"""
        return self.batch.records["steps"].copy()

    @property
    def episodes(self) -> Ints:
        """(runs,): the episodes that ended, cut ones included."""
        return self.batch.records["episodes"].copy()

    @property
    def cut_episodes(self) -> Ints:
        """(runs,): the episodes that a time limit ended."""
        return self.batch.records["cut_episodes"].copy()

    @property
    def diverged(self) -> Bools:
        """(runs,): the runs that were stopped because their values were growing without bound."""
        diverged: Bools = self.batch.records["diverged"] != 0
        return diverged

    @property
    def finished(self) -> bool:
        """False after an interruption. `resume` does the rest."""
        return bool(((self.batch.spent >= self.budget.size) | self.diverged).all())

    @property
    def furthest(self) -> Bools:
        """(runs,): all of them or, after an interruption, those that finished or else those that began."""
        finished, begun = self.batch.spent >= self.budget.size, self.steps > 0
        return finished | self.diverged if finished.any() else begun if begun.any() else ~begun

    @property
    def notes(self) -> tuple[str, ...]:
        """What a reader of the numbers should know."""
        notes = list(self.problem.notes)
        if isinstance(self.rows, Coder):
            notes.append(f"Features: {self.rows}.")
        if self.cut_episodes.any() and isinstance(self.problem, Model) and self.problem.continuing:
            notes.append(f"Play never ends, so training began it anew every {self.budget.max_steps:,} steps.")
        elif self.cut_episodes.any():
            counts = f"{self.cut_episodes.sum():,} of {self.episodes.sum():,}"
            cause = f"a time limit ({self.budget.max_steps:,} steps)"
            if isinstance(self.problem, Live) and not self.problem.time_limit:
                cause = f"the environment, or by {cause}"
            notes.append(f"{counts} episodes were cut by {cause}.")
        if self.diverged.any():
            notes.append(
                f"In {self.diverged.sum():,} of {self.runs:,} runs, {divergence_message(self.agent)}"
            )
        if not self.finished:
            notes.append(
                f"Training was interrupted with {self.batch.spent.mean() / self.budget.size:.0%} done."
            )
        if not self.furthest.all():
            counts = f"{self.furthest.sum():,} of {self.runs:,}"
            notes.append(f"Reports count only the runs that got furthest: {counts}.")
        return tuple(notes)

    def policy(
        self, run: int | str = 0, epsilon: float = 0.0, temperature: float | None = None
    ) -> Policy | TilePolicy:
        """One run's policy: greedy, unless told to explore. `run="best"` takes `best_run()`."""
        index = self.best_run() if run == "best" else check_count("run", run, -self.runs, self.runs - 1)
        policy = policy_of(self.batch, index % self.runs, epsilon, temperature)
        if isinstance(policy, Policy) and isinstance(self.problem, Model):
            policy.tie_break = partial(break_ties, self.problem)
        return policy

    def scores(
        self, measure: str | None = None, exploring: bool = False, horizon: int | None = None
    ) -> Floats:
        """(runs,): how good each run's greedy policy is, or its policy while exploring as it did at the end.

        `measure` is "value", "return", "reward_per_step", "ending_chance" or "expected_steps". By default it
        is the value, or the reward per step where values are infinite because the problem never ends. On a
        model it is exact; otherwise it is the mean over 100 fresh episodes.
        """
        return self._scores.of(measure, exploring, horizon)

    def best_run(self, measure: str | None = None, horizon: int | None = None) -> int:
        """The run whose greedy policy scores best. One that diverged is taken only if all did."""
        if measure is None and horizon is None and not (card := Scorecard(self)).can_play:
            return card.ranking[0]
        sign = -1 if measure == "expected_steps" else 1
        return rank_runs(self, sign * self.scores(measure, horizon=horizon))[0]

    def rollouts(
        self, episodes: int = ROLLOUT_EPISODES, exploring: bool = False, horizon: int | None = None
    ) -> "Result":
        """Play fresh episodes with each run's policy, learning nothing. Their curves are in the result."""
        played = rollouts(self.batch, usable_cores(), episodes, exploring, horizon)
        return Result(played, Checkpoints.planned(played, None))

    def checkpoint_scores(self, measure: str | None = None, horizon: int | None = None) -> Floats:
        """(runs, checkpoints): the exact score of the greedy policy at each of `checkpoints.times`."""
        return self._scores.of_tables(self._checkpoint_tables(), measure, horizon)

    def errors(self, exact: Any, norm: str = "max", at_checkpoints: bool = False) -> Floats:
        """(runs,) or (runs, checkpoints): the "max" or "rms" distance of Q from an exact table.

        `exact` is a table, or what `solve` or `evaluate` gave. Only pairs that can be reached count.
        """
        if isinstance(self.rows, Coder):
            raise InputError("continuous observations have no table of Q to compare; use scores instead.")
        table = as_floats("the exact table", getattr(exact, "q", exact))
        if table.shape != self.q.shape[1:]:
            raise InputError(
                f"the exact table has shape {table.shape}; give one of shape {self.q.shape[1:]}."
            )
        if norm not in ("max", "rms"):
            raise InputError(f"norm is {norm!r}; give 'max' or 'rms'.")
        counted = ~np.isnan(table) & self.batch.ever_legal
        if isinstance(self.problem, Model) and self.rows_are_states:
            counted &= self.problem.reachable[:, None]
        gaps = np.abs(
            (self._checkpoint_tables() if at_checkpoints else self.q)[..., counted] - table[counted]
        )
        known = ~np.isnan(gaps)  # a mask may have ruled a pair out
        with np.errstate(invalid="ignore"):
            rms = np.sqrt(np.square(gaps).sum(axis=-1, where=known) / known.sum(axis=-1))
        distances: Floats = np.fmax.reduce(gaps, axis=-1) if norm == "max" else rms
        return distances

    def report(self, exact: bool | None = None) -> "Report":
        """What `tdlab train` prints. On a huge model the scores are sampled, unless `exact` insists."""
        from tdlab.views.reports.training_report import training_report

        return training_report(Scorecard(self, exact))

    def plot(self, path: PathLike | None = None, overwrite: bool = False) -> "Figure":
        """The learning curve beside what was learned. Given a path, it is saved as PNG, SVG or PDF."""
        from tdlab.views.plots.training_figure import training_figure
        from tdlab.views.style import shown_or_saved

        return shown_or_saved(lambda pyplot: training_figure(Scorecard(self), pyplot), path, overwrite)

    def _repr_html_(self) -> str:
        return self.report()._repr_html_()

    def save(self, path: PathLike, overwrite: bool = False) -> None:
        """Write one file that holds everything, so that `Result.load` can report on it or resume it."""
        from tdlab.learning.result_archive import save_result

        save_result(self, path, overwrite)

    @staticmethod
    def load(path: PathLike) -> "Result":
        from tdlab.learning.result_archive import load_result

        return load_result(path)

    @cached_property
    def _scores(self) -> RunScores:
        return RunScores(self.batch, usable_cores())

    def _checkpoint_tables(self) -> Floats:
        if not len(self.checkpoints.times):
            raise InputError("this result has no checkpoints; train with checkpoints=50, say.")
        return self.checkpoints.values
