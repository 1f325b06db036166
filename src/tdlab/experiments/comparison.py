"""What `compare` gives: a few numbers for every run, a curve for every setting, and their statistics."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from tdlab.agents.agent import Agent
from tdlab.errors import check_count
from tdlab.experiments import dataframes
from tdlab.experiments.comparison_notes import notes_on
from tdlab.experiments.run_experiment import Resources, run_experiment
from tdlab.experiments.run_shard import BY_MEAN, Measured, check_score
from tdlab.experiments.shards import Conditions
from tdlab.experiments.statistics import Summary, summarise
from tdlab.experiments.sweep import Sweep
from tdlab.learning.budget import Budget
from tdlab.learning.engine.run_batch import Checkpoints
from tdlab.learning.result import Result
from tdlab.learning.scoring.reference_values import Best, References, share_reaching
from tdlab.learning.train import finish
from tdlab.problems import Problem
from tdlab.support.arrays import Floats, Ints
from tdlab.support.csv_writer import as_csv
from tdlab.support.files import PathLike, write_text
from tdlab.support.resource_limits import usable_cores

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure
    from pandas import DataFrame

    from tdlab.views.render.document import Report

_NUMBERS_AT_ONCE = 500_000
_MAX_EPSILONS = 4


@dataclass(eq=False, repr=False)
class Comparison:
    """Many runs of many settings on one problem. A setting is named by its label or by its row in `table()`.

    A score is one number for each run:

    - "early", "final", "overall": the measure while exploring, over the first tenth, the last tenth or all
      of the budget;
    - "greedy", "exploring": the value of the learned policy, without and with its exploration; or its
      reward per step, where values are infinite because the problem never ends;
    - "greedy_return" (without a model) and "greedy_reward_per_step" (where play never ends);
    - "error": the RMS distance of Q from the exact table that the method tends to, as the mean over the
      checkpoints. Here less is better.

    A run that diverged scores -inf, and has an error of inf.
    """

    conditions: Conditions
    sweep: Sweep
    run_numbers: range
    measured: Measured
    references: References
    winners: "Comparison | None" = None
    """After a sweep: the best setting of each agent, measured again on fresh runs."""
    picked_by: str | None = None
    """In such a comparison of winners, the score that they were picked by."""
    source: str | None = None
    """The name or path that the problem was loaded from, if it was given as one."""
    _summaries: dict[str, Summary] = field(default_factory=dict)
    _single_runs: dict[tuple[int, range], Result] = field(default_factory=dict)

    def __repr__(self) -> str:
        return repr(self.report(routes=False))

    def _repr_html_(self) -> str:
        return self.report(routes=False)._repr_html_()

    @property
    def problem(self) -> Problem:
        return self.conditions.problem

    @property
    def budget(self) -> Budget:
        return self.conditions.budget

    @property
    def seed(self) -> int:
        return self.conditions.seed

    @property
    def runs(self) -> int:
        """Of each setting."""
        return len(self.run_numbers)

    @property
    def labels(self) -> list[str]:
        return self.sweep.labels

    @cached_property
    def agents(self) -> list[Agent]:
        """The settings as they were used, with the defaults filled in."""
        return self.conditions.completed(self.sweep.agents)

    @property
    def steps(self) -> int:
        """Of all runs together."""
        return int(self.measured.columns["steps"].sum())

    @property
    def times(self) -> Ints:
        """Where each point of the curves ends, in the budget's unit."""
        return self.budget.bin_ends[self.conditions.point_ends - 1]

    def scores(self, score: str = "final") -> Floats:
        """(settings, runs), read-only."""
        check_score(self.conditions, score)
        kept = self.measured.columns
        view = kept["error_over_time"].mean(axis=2) if score == "error" else kept[score].view()
        view.flags.writeable = False
        return view

    def merits(self, score: str) -> Floats:
        """The scores, with the sign that makes more of it better."""
        return -self.scores(score) if score == "error" else self.scores(score)

    def statistics(self, score: str = "final") -> Summary:
        """Each field is an array with an entry for each setting."""
        if score not in self._summaries:
            scores, size = self.scores(score), max(1, _NUMBERS_AT_ONCE // self.runs)
            parts = [summarise(scores[first : first + size]) for first in range(0, len(scores), size)]
            self._summaries[score] = Summary._make(map(np.concatenate, zip(*parts, strict=True)))
        return self._summaries[score]

    @cached_property
    def greedy_best(self) -> Floats:
        """(settings,): the optimum; with hidden state, the best deterministic policy found for the memory."""
        return np.array([best.score if best else np.nan for best in self._best_greedy])

    @cached_property
    def optimal_share(self) -> Floats:
        """(settings,): the share of runs whose greedy policy is worth `greedy_best`, if that is proved."""
        proved = [bool(best and best.proved) for best in self._best_greedy]
        return np.where(proved, share_reaching(self.scores("greedy"), self.greedy_best), np.nan)

    @cached_property
    def last_epsilon(self) -> Floats:
        """(settings,): ε as training left it. NaN unless all runs were ε-greedy with the same one."""
        levels = self.measured.columns.get("last_epsilon", np.full((len(self.sweep.agents), 1), np.nan))
        low, high = np.fmin.reduce(levels, axis=1), np.fmax.reduce(levels, axis=1)
        return np.where(high - low < 1e-9, low, np.nan)

    @cached_property
    def exploring_best(self) -> Floats:
        """(settings,): the value of the best policy that explores with `last_epsilon`."""
        return np.array([self.references.exploring(epsilon) for epsilon in self.last_epsilon.tolist()])

    @cached_property
    def _best_greedy(self) -> list[Best | None]:
        return [self.references.greedy(agent) for agent in self.agents]

    def exact_epsilons(self, settings: Any = slice(None)) -> list[float]:
        """0 and the values that ε ended at, unless there are too many to show."""
        found = np.unique(np.append(0.0, np.nan_to_num(self.last_epsilon[settings])))
        return found.tolist() if len(found) <= _MAX_EPSILONS else [0.0]

    @property
    def notes(self) -> tuple[str, ...]:
        """What a reader of the numbers should know."""
        return tuple(notes_on(self))

    def table(self) -> "DataFrame":
        """A row for each setting, with the main statistics and the exact best beside them."""
        return dataframes.main_table(self)

    def summary(self, score: str = "final") -> "DataFrame":
        """A row for each setting, with every statistic of one score."""
        return dataframes.summary_table(self, score)

    def differences(self, score: str = "final", against: int | str | None = None) -> "DataFrame":
        """Differences in a score, paired by run, with their intervals.

        By default agents are set against each other at each point of the sweep; `against` names one setting
        to take from all the others.
        """
        return dataframes.difference_table(self, score, against)

    def run_table(self) -> "DataFrame":
        """A row for each run of each setting."""
        return dataframes.run_table(self)

    def curve_table(self) -> "DataFrame":
        """A row for each point of each setting's learning curve."""
        return dataframes.curve_table(self)

    def to_csv(self, path: PathLike, overwrite: bool = False) -> None:
        """Write `table()`, with no cell that a spreadsheet would run as a formula."""
        write_text(path, as_csv(self.table()), overwrite)

    def ranking(self, by: str = "final") -> Ints:
        """The settings, best first. A mean decides, and the median where a score may be infinite."""
        found = self.statistics(by)
        keys = (found.median, found.mean) if by in BY_MEAN else (found.mean, found.median)
        sign = 1 if by == "error" else -1
        return np.lexsort([np.where(np.isnan(key), np.inf, sign * key) for key in keys])

    def retest(self, by: str = "final", resources: Resources | None = None) -> "Comparison":
        """Measure the best setting of each agent again, on runs that had no part in picking it.

        Without a sweep, it is the best of the agents.
        """
        ranking, points = self.ranking(by), self.sweep.n_points
        leaders = np.unique(ranking // points, return_index=True)[1] if points > 1 else [0]
        sweep = self.sweep.only(ranking[leaders].tolist())
        fresh = range(self.run_numbers.stop, self.run_numbers.stop + self.runs)
        measured = run_experiment(
            self.conditions, sweep.agents, fresh, resources or Resources(usable_cores())
        )
        return Comparison(self.conditions, sweep, fresh, measured, self.references, None, by, self.source)

    def result(self, setting: int | str, run: int | str | None = None) -> Result:
        """Everything about a setting's runs, which are trained again for it, to the same bits.

        `run` picks one alone: a number, or "median" or "best" by the value of the greedy policy.
        """
        index, runs = self.sweep.index(setting), self.run_numbers
        named = run in ("median", "best")
        if named:
            order = np.argsort(-self.scores("greedy")[index], kind="stable")
            run = int(order[0 if run == "best" else (self.runs - 1) // 2])
        if run is not None:
            runs = runs[check_count("run", run, 0, self.runs - 1) :][:1]
        if known := self._single_runs.get((index, runs)):
            return known
        batch = self.conditions.batch([self.agents[index]], runs)
        result = finish(Result(batch, Checkpoints.planned(batch, self.conditions.checkpoints or None)))
        if named:  # reports and figures come back to these
            self._single_runs[index, runs] = result
        return result

    def report(self, routes: bool = True) -> "Report":
        """The report that the command prints. Each route is that of one run, trained again for it."""
        from tdlab.views.reports.comparison_report import comparison_report

        return comparison_report(self, routes)

    def save_report(self, path: PathLike, overwrite: bool = False, command: str | None = None) -> None:
        """Write one HTML page that holds the settings, tables and figures, and how to reproduce them."""
        from tdlab.views.reports.comparison_page import save_page

        save_page(self, path, overwrite, command)

    def plot(self, path: PathLike | None = None, overwrite: bool = False) -> "Figure":
        """The curves and routes, or a sweep's sensitivity. Given a path, it is saved as PNG, SVG or PDF."""
        from tdlab.views.plots.comparison_figure import overview
        from tdlab.views.style import shown_or_saved

        return shown_or_saved(lambda pyplot: overview(self, pyplot), path, overwrite)

    def plot_curves(self, settings: Any = None, *, exact: bool = True, ax: "Axes | None" = None) -> "Axes":
        """Mean learning curves with their 95% intervals, and the exact lines. `settings` picks some."""
        from tdlab.views.plots.learning_curves import compared_curves

        return compared_curves(self, settings, exact, ax)

    def plot_sensitivity(
        self, to: str | None = None, score: str = "final", *, exact: bool = True, ax: "Axes | None" = None
    ) -> "Axes":
        """A score against one swept setting, with a line for each agent and combination of the others."""
        from tdlab.views.plots.sensitivity import sensitivity

        return sensitivity(self, to, score, exact, ax)

    def plot_greedy_values(self, settings: Any = None, *, ax: "Axes | None" = None) -> "Axes":
        """The greedy policy's exact value at each checkpoint: the median and the middle half of the runs."""
        from tdlab.views.plots.learning_curves import compared_greedy_values

        return compared_greedy_values(self, settings, ax)

    def plot_errors(self, settings: Any = None, *, ax: "Axes | None" = None) -> "Axes":
        """The RMS distance of Q from the exact table that each method tends to, at each checkpoint."""
        from tdlab.views.plots.learning_curves import compared_errors

        return compared_errors(self, settings, ax)
