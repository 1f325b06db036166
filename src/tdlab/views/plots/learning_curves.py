"""Charts over time, of results or of a comparison. Each has a curve for each result or setting."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from tdlab.agents.agent import Agent
from tdlab.errors import InputError
from tdlab.experiments.statistics import Moments, quantiles
from tdlab.experiments.sweep import sweep_of
from tdlab.learning.budget import Budget
from tdlab.learning.result import Result
from tdlab.learning.scoring.reference_values import NO_LIMIT, main_measure
from tdlab.learning.scoring.scorecard import Scorecard, usual_curve
from tdlab.problems import Problem
from tdlab.support.arrays import Floats, Ints
from tdlab.views.plots.draw_curves import Curve, Level, draw_curves
from tdlab.views.plots.reference_lines import comparison_levels, greedy_levels, result_levels
from tdlab.views.score_names import CURVES, MEASURES
from tdlab.views.style import strokes
from tdlab.views.units import REWARDS, Units

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from tdlab.experiments.comparison import Comparison

Results = Result | Sequence[Result] | Mapping[str, Result]
"""The keys of a dict are the labels. Otherwise a label is the method, with the settings that differ."""

MAX_POINTS, MAX_LINES = 500, 12

Points = tuple[Any, ...]
"""x, y, and the two edges of a band."""


class _Chart(NamedTuple):
    """What results and comparisons have in common: a label and an agent for each curve."""

    problem: Problem
    budget: Budget
    labels: Sequence[str]
    agents: Sequence[Agent]

    def draw(
        self, points: Sequence[Points], levels: Sequence[Level], ylabel: str, units: Units, **options: Any
    ) -> "Axes":
        styles = strokes([agent.method for agent in self.agents])
        curves = [Curve._make((*p, *rest)) for p, *rest in zip(points, self.labels, styles, strict=True)]
        return draw_amounts(curves, levels, self.budget.unit.capitalize(), ylabel, units, **options)

    def greedy_values(
        self, scores: Sequence[tuple[Ints, Floats]], levels: Sequence[Level], ax: "Axes | None"
    ) -> "Axes":
        """`scores` has the times and the (runs, times) scores of each curve."""
        points = [(times, *quantiles(runs.T, 0.5, 0.25, 0.75)) for times, runs in scores]
        by_value = main_measure(self.problem) == "value"
        ylabel = f"Exact greedy {f'value, γ = {self.problem.gamma:g}' if by_value else 'reward per step'}"
        return self.draw(points, levels, ylabel, Units.of(self.problem), ax=ax)

    def errors(self, errors: Sequence[tuple[Ints, Floats]], norm: str, ax: "Axes | None") -> "Axes":
        points = [_mean_and_band(times, Moments.of(runs)) for times, runs in errors]
        ylabel = f"{'Largest' if norm == 'max' else 'RMS'} error of Q"
        ax = self.draw(points, [], ylabel, REWARDS, clip=False, ax=ax)
        means = np.concatenate([mean for _, mean, *_ in points])
        means = means[np.isfinite(means)]
        if len(means) and 0 < 20 * means.min() < means.max():
            ax.set(yscale="log", ylim=(means.min() / 2, means.max() * 2))
        else:
            ax.set_ylim(bottom=0)
        return ax


def draw_amounts(
    curves: Sequence[Curve], levels: Sequence[Level], xlabel: str, ylabel: str, units: Units, **options: Any
) -> "Axes":
    """`draw_curves` for rewards, which are shown as costs if the problem was given in those."""
    if units.costs:
        edges = [[None if y is None else -np.asarray(y) for y in (c.y, c.high, c.low)] for c in curves]
        curves = [Curve._make((c.x, *ys, c.label, c.stroke)) for c, ys in zip(curves, edges, strict=True)]
        levels = [level._replace(value=-level.value) for level in levels]
    return draw_curves(curves, levels, xlabel=xlabel, ylabel=units.words(ylabel), **options)


def learning_curves(
    results: Results,
    of: str | None = None,
    *,
    exact: bool = True,
    clip: bool = True,
    ax: "Axes | None" = None,
) -> "Axes":
    """The mean over runs with its 95% interval, and on a model the exact lines.

    `of` is "returns", "discounted_returns", "lengths" or "reward_per_step". By default it is the return, or
    the reward per step where episodes do not end.
    """
    cards = [Scorecard(result) for result in _of_results(results)[1]] if exact else []
    return draw_learning(results, cards, of, clip=clip, ax=ax)


def draw_learning(
    results: Results,
    cards: Sequence[Scorecard],
    of: str | None = None,
    *,
    clip: bool = True,
    ax: "Axes | None",
) -> "Axes":
    """The exact lines are those of `cards`."""
    chart, listed = _of_results(results)
    name = of or usual_curve(listed[0])
    if name not in CURVES:
        raise InputError(f"of is {name!r}; give one of {', '.join(CURVES)}.")
    ylabel, _, score = CURVES[name]
    levels = {level.label: level for card in cards for level in result_levels(card, score)}
    points = [_thinned(result, getattr(result, name)[result.furthest]) for result in listed]
    units = REWARDS if name == "lengths" else Units.of(chart.problem)
    return chart.draw(points, list(levels.values()), ylabel, units, clip=clip, ax=ax)


def greedy_value_curves(results: Results, *, exact: bool = True, ax: "Axes | None" = None) -> "Axes":
    """The greedy policy's exact value at each checkpoint: the median run, with the middle half of the runs.

    The line is `solve`'s: the optimum or, where state is hidden, the best deterministic policy. Where values
    are infinite because the problem never ends, it is the reward per step that is drawn.
    """
    cards = [Scorecard(result, exact=True) for result in _of_results(results)[1]]
    return draw_greedy_values(results, cards if exact else [], ax)


def draw_greedy_values(results: Results, cards: Sequence[Scorecard], ax: "Axes | None") -> "Axes":
    chart, listed = _of_results(results)
    levels = greedy_levels(cards[0].references, chart.agents) if cards else []
    scores = [(result.checkpoints.times, result.checkpoint_scores()) for result in listed]
    return chart.greedy_values(scores, levels, ax)


def error_curves(
    results: Results, exact: Any = None, norm: str = "max", *, ax: "Axes | None" = None
) -> "Axes":
    """The distance of Q from an exact table at each checkpoint, over the pairs that can be reached.

    By default the table is the one that the method tends to: that of a followed policy, the best at the last
    ε for the SARSAs, or Q* for Q-learning. A result that has none is left out.
    """
    chart, listed = _of_results(results)
    tables = [Scorecard(result, exact=True).limiting_table if exact is None else exact for result in listed]
    known = [place for place, table in enumerate(tables) if table is not None]
    if not known:
        raise InputError(f"{NO_LIMIT}; give the one to use.")
    chart = _of_results({chart.labels[place]: listed[place] for place in known})[0]
    errors = [(listed[at].checkpoints.times, listed[at].errors(tables[at], norm, True)) for at in known]
    return chart.errors(errors, norm, ax)


def compared_curves(comparison: "Comparison", settings: Any, exact: bool, ax: "Axes | None") -> "Axes":
    chart, shown = _of_comparison(comparison, settings)
    ylabel, _, score = MEASURES[comparison.conditions.measure]
    moments = (Moments._make(field[row] for field in comparison.measured.curves) for row in shown)
    points = [_mean_and_band(comparison.times, own) for own in moments]
    levels = comparison_levels(comparison, shown, score) if exact else []
    return chart.draw(points, levels, ylabel, Units.of(chart.problem), ax=ax)


def compared_greedy_values(comparison: "Comparison", settings: Any, ax: "Axes | None") -> "Axes":
    chart, shown = _of_comparison(comparison, settings)
    scores = _over_time(comparison, "greedy_over_time", shown)
    return chart.greedy_values(scores, greedy_levels(comparison.references, chart.agents), ax)


def compared_errors(comparison: "Comparison", settings: Any, ax: "Axes | None") -> "Axes":
    shown = _of_comparison(comparison, settings)[1]
    errors = dict(zip(shown, _over_time(comparison, "error_over_time", shown), strict=True))
    known = {row: (times, runs) for row, (times, runs) in errors.items() if not np.isnan(runs).all()}
    if not known:
        raise InputError(f"{NO_LIMIT}; plot the greedy values.")
    return _of_comparison(comparison, list(known))[0].errors(list(known.values()), "rms", ax)


def _of_results(results: Results) -> tuple[_Chart, Sequence[Result]]:
    listed = list(results.values()) if isinstance(results, Mapping) else results
    listed = listed if isinstance(listed, Sequence) else [listed]
    if not listed or not all(isinstance(result, Result) for result in listed):
        raise InputError("there is nothing to draw; give what train returned, or a list or dict of such.")
    if len({result.budget.unit for result in listed}) > 1:
        raise InputError("some results count episodes and some steps; draw them on separate axes.")
    agents = [result.agent for result in listed]
    labels = list(results) if isinstance(results, Mapping) else sweep_of(agents, {}).labels
    return _Chart(listed[0].problem, listed[0].budget, labels, agents), listed


def _of_comparison(comparison: "Comparison", settings: Any) -> tuple[_Chart, list[int]]:
    """By default all settings, or the best few by their final score."""
    if settings is None:
        settings = sorted(comparison.ranking()[:MAX_LINES].tolist())
    shown = [*map(comparison.sweep.index, [settings] if isinstance(settings, str | int) else settings)]
    labels, agents = [comparison.labels[row] for row in shown], [comparison.agents[row] for row in shown]
    return _Chart(comparison.problem, comparison.budget, labels, agents), shown


def _over_time(comparison: "Comparison", column: str, rows: list[int]) -> list[tuple[Ints, Floats]]:
    if not comparison.conditions.checkpoints:
        raise InputError("this comparison has no checkpoints; compare with checkpoints=20, say.")
    times = np.array(comparison.conditions.checkpoints)
    return [(times, comparison.measured.columns[column][row]) for row in rows]


def _mean_and_band(x: Ints, moments: Moments) -> Points:
    return x, moments.mean, *moments.interval


def _thinned(result: Result, curves: Floats) -> Points:
    """Average neighbouring episodes within each run: more of them where few runs would leave only noise."""
    ends = result.budget.bin_ends
    size = -(-len(ends) // (MAX_POINTS if result.runs >= 1000 else 100))
    if size > 1:
        starts, known = np.arange(0, len(ends), size), ~np.isnan(curves)
        with np.errstate(invalid="ignore"):
            sums = np.add.reduceat(np.where(known, curves, 0), starts, axis=1)
            curves = sums / np.add.reduceat(known, starts, axis=1, dtype=np.int64)
        ends = ends[np.minimum(starts + size, len(ends)) - 1]
    return _mean_and_band(ends, Moments.of(curves))
