"""Whole figures of a comparison, laid out from its charts and maps."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from tdlab.learning.result import Result
from tdlab.views.plots.heat_maps import map_height, value_limits
from tdlab.views.plots.learning_curves import MAX_LINES
from tdlab.views.plots.policy_plots import draw_routes, policy_map, subject_of, visit_map
from tdlab.views.plots.routes import grid_of
from tdlab.views.reports.comparison_report import shown_runs
from tdlab.views.style import new_figure, set_title

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from tdlab.experiments.comparison import Comparison

MAP_WIDTH = 3.6


def overview(comparison: "Comparison", pyplot: bool = False) -> "Figure":
    """The learning curves beside the routes; for a sweep, the sensitivity beside the winners' curves."""
    if comparison.conditions.followed and comparison.conditions.checkpoints:
        figure = new_figure(7, 4.4, pyplot)
        chart: Any = partial(comparison.plot_sensitivity, score="error")
        chart = chart if comparison.sweep.swept else comparison.plot_errors
        set_title(chart(ax=figure.add_subplot()), _title(comparison))
        return figure
    if comparison.sweep.swept:
        figure = new_figure(13, 5.2, pyplot)
        early, final, curves = figure.subplots(1, 3)
        comparison.plot_sensitivity(score="early", exact=False, ax=early)
        comparison.plot_sensitivity(score="final", ax=final)
        set_title(early, _title(comparison))
        (comparison.winners or comparison).plot_curves(ax=curves)
        if comparison.winners:
            curves.set_xlabel(f"{curves.get_xlabel()} (the winners, on fresh runs)")
        _legends_below(figure)
        return figure
    runs = shown_runs(comparison)
    if not runs:
        figure = new_figure(7, 4.4, pyplot)
        set_title(comparison.plot_curves(ax=figure.add_subplot()), _title(comparison))
        return figure
    each = map_height(grid_of(comparison.problem)[1], MAP_WIDTH) + 0.35
    columns = 2 if len(runs) * each > 7 else 1
    rows = -(-len(runs) // columns)
    figure = new_figure(6.6 + columns * (MAP_WIDTH + 0.7), max(4.4, rows * each), pyplot)
    cells = figure.add_gridspec(rows, 1 + columns, width_ratios=[6] + [MAP_WIDTH] * columns)
    set_title(comparison.plot_curves(ax=figure.add_subplot(cells[:, 0])), _title(comparison))
    subjects = [subject_of(result, 0) for result in runs.values()]
    limits = value_limits(comparison.problem, *(subject.values for subject in subjects))
    for place, (caption, subject) in enumerate(zip(runs, subjects, strict=True)):
        ax = figure.add_subplot(cells[place // columns, 1 + place % columns])
        set_title(draw_routes(subject, limits, ax), caption)
    return figure


def page_figures(comparison: "Comparison") -> Iterator[tuple[str, "Figure"]]:
    """Every figure that this comparison has the data for, with its caption."""
    swept, winners = comparison.sweep.swept, comparison.winners
    band = "Bands are 95% intervals for the mean."
    if swept:
        for name in swept:
            charts = (partial(comparison.plot_sensitivity, name, score) for score in ("early", "final"))
            yield f"Early and final performance against {name}. {band}", _row(*charts, height=5.4)
        caption = "The winners' learning curves, on fresh runs." if winners else "Learning curves."
        yield f"{caption} {band}", _row((winners or comparison).plot_curves)
    else:
        yield f"Learning curves. {band}", overview(comparison)
    if comparison.conditions.checkpoints:
        caption = "The greedy policy's exact score. Bands hold the middle half of the runs."
        yield caption, _row(comparison.plot_greedy_values)
        errors = comparison.measured.columns["error_over_time"][comparison.ranking()[:MAX_LINES]]
        if not np.isnan(errors).all():
            caption = f"The distance from the exact table that each tends to. {band}"
            yield caption, _row(comparison.plot_errors)
    for caption, result in shown_runs(comparison).items():
        yield f"{caption}: its greedy policy over its values, and its visits.", _maps(result)


def _legends_below(figure: "Figure") -> None:
    """In a narrow panel a legend would cover the lines."""
    for ax in figure.axes:
        if ax.get_legend():
            ax.legend(loc="upper left", bbox_to_anchor=(0, -0.16), fontsize=8.5, frameon=False)


def _title(comparison: "Comparison") -> str:
    return f"{comparison.problem.name}, {comparison.runs:,} runs"


def _row(*charts: Callable[..., Any], height: float = 4.2) -> "Figure":
    figure = new_figure(11, height)
    for chart, ax in zip(charts, figure.subplots(1, len(charts), squeeze=False)[0], strict=True):
        chart(ax=ax)
    if len(charts) > 1:
        _legends_below(figure)
    else:
        ax.legend(loc="upper left", bbox_to_anchor=(1.01, 1), fontsize=8.5, frameon=False)
    return figure


def _maps(result: Result) -> "Figure":
    height = max(map_height(grid_of(result.problem)[1], 4.6), 2) + 0.3
    return _row(partial(policy_map, result, 0), partial(visit_map, result, 0), height=height)
