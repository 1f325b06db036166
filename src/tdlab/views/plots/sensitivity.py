"""A comparison's scores against one swept setting."""

from numbers import Real
from typing import TYPE_CHECKING

import numpy as np

from tdlab.errors import InputError
from tdlab.experiments.run_shard import BY_MEAN, SPANS
from tdlab.experiments.sweep import spelled
from tdlab.support.arrays import Ints
from tdlab.views.plots.draw_curves import Curve
from tdlab.views.plots.learning_curves import MAX_LINES, draw_amounts
from tdlab.views.plots.reference_lines import comparison_levels, greedy_levels
from tdlab.views.reports.settings_section import setting_label
from tdlab.views.score_names import MEASURES, score_name
from tdlab.views.style import literal, strokes
from tdlab.views.units import REWARDS, Units

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from tdlab.experiments.comparison import Comparison


def sensitivity(
    comparison: "Comparison", to: str | None, score: str, exact: bool, ax: "Axes | None"
) -> "Axes":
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
    by_mean = score in BY_MEAN or score == "greedy_return"
    heights = (found.mean, found.low, found.high) if by_mean else (found.median,)
    styles = strokes([comparison.agents[rows[0]].method for _, rows in lines])
    curves = [
        Curve(x[order], *(height[rows[order]] for height in heights), label=label, stroke=stroke)  # type: ignore[misc]
        for (label, rows), stroke in zip(lines, styles, strict=True)
    ]
    levels = greedy_levels(comparison.references, comparison.agents) if exact and score == "greedy" else []
    if exact and score in SPANS:
        matching = MEASURES[comparison.conditions.measure].exact
        levels = comparison_levels(comparison, range(len(comparison.labels)), matching)
    words = score_name(comparison, score)
    ylabel = words[0].upper() + words[1:] + ("" if by_mean else " (median)")
    units = REWARDS if score == "error" else Units.of(comparison.problem)
    ax = draw_amounts(curves, levels, setting_label(name), ylabel, units, clip=False, ax=ax)
    if numeric and 0 < 50 * x.min() <= x.max():
        ax.set_xscale("log")
    if len(x) <= MAX_LINES:
        for curve in curves:
            ax.plot(curve.x, units.sign * np.asarray(curve.y), "o", color=curve.stroke.colour, markersize=3.5)
        if not numeric or ax.get_xscale() == "log" or (x % 1 == 0).all():
            ax.set_xticks(x, [literal(spelled(value)) for value in values])
            ax.set_xticks([], minor=True)
    ax.margins(x=0.03)
    return ax


def _lines(comparison: "Comparison", name: str, score: str) -> list[tuple[str, Ints]]:
    """Each line's label, and its setting at each value of `name`."""
    sweep = comparison.sweep
    shape = len(sweep.families), *map(len, sweep.swept.values())
    grid = np.moveaxis(np.arange(len(sweep.agents)).reshape(shape), 1 + list(sweep.swept).index(name), -1)
    rows: Ints = grid.reshape(-1, grid.shape[-1])
    if len(rows) <= MAX_LINES or len(sweep.swept) == 1:
        return list(zip(sweep.labels_without(name), rows, strict=True))[:MAX_LINES]
    # Too many to tell apart, so each agent has one line, through its best combination of the others.
    rows, rank = grid.reshape(len(grid), -1, grid.shape[-1]), np.argsort(comparison.ranking(score))
    best = np.take_along_axis(rows, rank[rows].argmin(axis=1)[:, None], axis=1)[:, 0]
    others = " and ".join(other for other in sweep.swept if other != name)
    return [(f"{family}, best {others}", row) for family, row in zip(sweep.families, best, strict=True)]
