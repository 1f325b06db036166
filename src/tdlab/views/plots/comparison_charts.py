"""The charts of a comparison. Each takes and returns Matplotlib axes."""

from collections.abc import Callable, Sequence
from numbers import Real
from typing import TYPE_CHECKING, Any

import numpy as np

from tdlab.errors import InputError
from tdlab.experiments.comparison import Comparison
from tdlab.experiments.run_shard import SPANS
from tdlab.experiments.statistics import Moments, quantiles
from tdlab.experiments.sweep import spelled
from tdlab.learning.scoring.reference_values import NO_LIMIT
from tdlab.support.arrays import Floats, Ints
from tdlab.views.plots.draw_curves import Curve, Level, draw_curves
from tdlab.views.plots.reference_lines import curve_levels, value_levels
from tdlab.views.reports.comparison_report import MEASURE_NAMES, exact_epsilons
from tdlab.views.reports.settings_section import setting_label
from tdlab.views.style import PALETTE, Stroke, literal, strokes

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MOST_LINES = 12
_SCORE_NAMES = {
    "greedy": "Value of the greedy policy",
    "exploring": "Value of the exploring policy",
    "greedy_return": "Return of the greedy policy",
    "greedy_reward_per_step": "Reward per step of the greedy policy",
}


def learning_curves(comparison: Comparison, settings: Any, exact: bool, ax: "Axes | None") -> "Axes":
    shown, moments = _chosen(comparison, settings), comparison.measured.curves

    def points(row: int) -> tuple[Any, ...]:
        own = Moments._make(field[row] for field in moments)
        return comparison.times, own.mean, *own.interval

    return draw_curves(
        _curves(comparison, shown, points),
        _measure_levels(comparison, shown) if exact else [],
        xlabel=comparison.budget.unit.capitalize(),
        ylabel=MEASURE_NAMES[comparison.conditions.measure],
        ax=ax,
    )


def greedy_values(comparison: Comparison, settings: Any, ax: "Axes | None") -> "Axes":
    shown, (times, values) = _chosen(comparison, settings), _over_time(comparison, "greedy_over_time")
    return draw_curves(
        _curves(comparison, shown, lambda row: (times, *quantiles(values[row].T, 0.5, 0.25, 0.75))),
        _greedy_levels(comparison, shown),
        xlabel=comparison.budget.unit.capitalize(),
        ylabel=f"Exact greedy value, γ = {comparison.problem.gamma:g} (median)",
        ax=ax,
    )


def errors(comparison: Comparison, settings: Any, ax: "Axes | None") -> "Axes":
    times, values = _over_time(comparison, "error_over_time")
    shown = [row for row in _chosen(comparison, settings) if not np.isnan(values[row]).all()]
    if not shown:
        raise InputError(f"{NO_LIMIT}; plot the greedy values.")

    def points(row: int) -> tuple[Any, ...]:
        moments = Moments.of(values[row])
        return times, moments.mean, *moments.interval

    xlabel = comparison.budget.unit.capitalize()
    ax = draw_curves(
        _curves(comparison, shown, points), xlabel=xlabel, ylabel="RMS error of Q", clip=False, ax=ax
    )
    ax.set_ylim(bottom=0)
    return ax


def sensitivity(comparison: Comparison, to: str | None, score: str, exact: bool, ax: "Axes | None") -> "Axes":
    swept = comparison.sweep.swept
    if not swept:
        raise InputError("nothing was swept; give a setting as a list, such as alpha=[0.1, 0.5, 1].")
    name = max(swept, key=lambda name: len(swept[name])) if to is None else to
    if name not in swept:
        raise InputError(f"{name} was not swept; give one of {', '.join(swept)}.")
    values, found = swept[name], comparison.statistics(score)
    numeric = all(isinstance(value, Real) and not isinstance(value, bool) for value in values)
    x = np.array(values if numeric else range(len(values)), np.float64)
    order, lines = np.argsort(x), _lines(comparison, name, score)
    by_mean = score in SPANS or score == "greedy_return"
    heights = (found.mean, found.low, found.high) if by_mean else (found.median,)
    styles = _strokes(comparison, [rows[0] for _, rows in lines])
    curves = [
        Curve(x[order], *(height[rows[order]] for height in heights), label=label, stroke=stroke)  # type: ignore[misc]
        for (label, rows), stroke in zip(lines, styles, strict=True)
    ]
    if score in SPANS:
        ylabel, levels = f"{MEASURE_NAMES[comparison.conditions.measure]}, {score}", _measure_levels
    else:
        ylabel, levels = _SCORE_NAMES[score] + ("" if by_mean else " (median)"), _greedy_levels
    everything = range(len(comparison.labels))
    drawn = levels(comparison, everything) if exact and score in (*SPANS, "greedy") else []
    ax = draw_curves(curves, drawn, xlabel=setting_label(name), ylabel=ylabel, clip=False, ax=ax)
    if numeric and 0 < 50 * x.min() <= x.max():
        ax.set_xscale("log")
    if len(x) <= MOST_LINES:
        for curve in curves:
            ax.plot(curve.x, curve.y, "o", color=curve.stroke.colour, markersize=3.5)
        if not numeric or ax.get_xscale() == "log" or (x % 1 == 0).all():
            ax.set_xticks(x, [literal(spelled(value)) for value in values])
            ax.set_xticks([], minor=True)
    ax.margins(x=0.03)
    return ax


def _lines(comparison: Comparison, name: str, score: str) -> list[tuple[str, Ints]]:
    """Each line's label, and its setting at each value of `name`."""
    sweep = comparison.sweep
    shape = len(sweep.families), *map(len, sweep.swept.values())
    grid = np.moveaxis(np.arange(len(sweep.agents)).reshape(shape), 1 + list(sweep.swept).index(name), -1)
    rows: Ints = grid.reshape(-1, grid.shape[-1])
    if len(rows) <= MOST_LINES or len(sweep.swept) == 1:
        return list(zip(sweep.labels_without(name), rows, strict=True))[:MOST_LINES]
    # Too many to tell apart, so each agent has one line, through its best combination of the others.
    rows, rank = grid.reshape(len(grid), -1, grid.shape[-1]), np.argsort(comparison.ranking(score))
    best = np.take_along_axis(rows, rank[rows].argmin(axis=1)[:, None], axis=1)[:, 0]
    others = " and ".join(other for other in sweep.swept if other != name)
    return [(f"{family}, best {others}", row) for family, row in zip(sweep.families, best, strict=True)]


def _chosen(comparison: Comparison, settings: Any) -> Sequence[int]:
    """By default all settings, or the best few by their final score."""
    if settings is None:
        return sorted(comparison.ranking()[:MOST_LINES].tolist())
    listed = [settings] if isinstance(settings, str | int) else settings
    return [comparison.sweep.index(setting) for setting in listed]


def _curves(
    comparison: Comparison, shown: Sequence[int], points: Callable[[int], tuple[Any, ...]]
) -> list[Curve]:
    styles = _strokes(comparison, shown)
    return [
        Curve._make((*points(row), comparison.labels[row], stroke))
        for row, stroke in zip(shown, styles, strict=True)
    ]


def _strokes(comparison: Comparison, shown: Sequence[int]) -> list[Stroke]:
    """Colour tells methods apart. Where there is only one, it is free to tell its lines apart."""
    methods = [comparison.agents[row].method for row in shown]
    if len(set(methods)) == 1 < len(methods) <= len(PALETTE):
        return [Stroke(colour) for colour in PALETTE[: len(methods)]]
    return strokes(methods)


def _over_time(comparison: Comparison, column: str) -> tuple[Ints, Floats]:
    if not comparison.conditions.checkpoints:
        raise InputError("this comparison has no checkpoints; compare with checkpoints=20, say.")
    return np.array(comparison.conditions.checkpoints), comparison.measured.columns[column]


def _measure_levels(comparison: Comparison, shown: Sequence[int]) -> list[Level]:
    measure, agents = comparison.conditions.measure, (comparison.agents[row] for row in shown)
    score = {"return": "expected_return", "discounted_return": "value"}.get(measure, measure)
    epsilons = exact_epsilons(comparison, list(shown))
    return curve_levels(comparison.targets, agents, epsilons, score, comparison.budget.max_steps)


def _greedy_levels(comparison: Comparison, shown: Sequence[int]) -> list[Level]:
    return value_levels(comparison.targets, (comparison.agents[row] for row in shown))
