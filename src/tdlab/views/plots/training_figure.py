"""The whole figure of a training."""

from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Any

from tdlab.agents.features.coder import Coder
from tdlab.learning.scoring.scorecard import Scorecard
from tdlab.problems import Problem
from tdlab.views.plots.heat_maps import map_height, value_limits
from tdlab.views.plots.learning_curves import draw_greedy_values, draw_learning, error_curves
from tdlab.views.plots.policy_plots import draw_against, draw_routes, draw_values, subject_of, value_surface
from tdlab.views.style import literal, new_figure, set_title
from tdlab.views.units import Units

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure


Panel = tuple[str, Callable[["Axes"], Any]]
"""A title, and what draws under it."""
CHART_WIDTH, CHART_HEIGHT, MAP_WIDTH = 5.7, 3.8, 4.4


def training_figure(card: Scorecard, pyplot: bool = False) -> "Figure":
    """The learning curve beside what one run learned, and below them whatever the checkpoints show."""
    result = card.result
    labelled = {result.agent.name: result}
    runs = int(result.furthest.sum())
    spread = f"mean of {runs:,} runs, 95% band" if runs > 1 else "one run"
    curve: Panel = f"While learning ({spread})", lambda ax: draw_learning(labelled, [card], ax=ax)
    learned, over_time = _learned_panels(card), _checkpoint_panels(card)
    top = max(CHART_HEIGHT, _height_of_maps(result.problem, len(learned)))
    heights = [top, CHART_HEIGHT - 0.6] if over_time else [top]
    width = CHART_WIDTH * (2 if learned or len(over_time) > 1 else 1.1)
    figure = new_figure(width, sum(heights) + 0.3, pyplot)
    figure.set_layout_engine("constrained", w_pad=0.12)
    rows = figure.subfigures(len(heights), 1, False, height_ratios=heights)[:, 0]
    contents = [[[curve], learned] if learned else [[curve]], [[panel] for panel in over_time]]
    for row, columns in zip(rows, contents, strict=False):
        for part, panels in zip(row.subfigures(1, len(columns), False)[0], columns, strict=True):
            _stack(part, panels)
    figure.suptitle(literal(f"{result.agent.name} on {result.problem.name}"), weight="bold", size=12)
    return figure


def _checkpoint_panels(card: Scorecard) -> list[Panel]:
    result, panels = card.result, list[Panel]()
    if not (len(result.checkpoints.times) and card.model and card.exact):
        return panels
    if result.followed is None:
        labelled, title = {result.agent.name: result}, "Greedy policy (median and middle half of the runs)"
        panels.append((title, lambda ax: draw_greedy_values(labelled, [card], ax)))
    if (table := card.limiting_table) is not None:
        title = "Error against the exact table"
        panels.append((title, lambda ax: error_curves(result, table, "rms", ax=ax)))
    return panels


def _learned_panels(card: Scorecard) -> list[Panel]:
    result, (run, name) = card.result, card.shown_run
    values = f"{Units.of(result.problem).words('Values')} of {name}"
    if isinstance(result.rows, Coder):
        surface: Panel = (values, lambda ax: value_surface(result, run, ax=ax))
        return [surface] if len(result.rows.low) == 2 else []
    if not card.exact and card.model and not result.rows_are_states:
        return []
    learned = subject_of(result, run)
    if not (card.model and card.model.grid):
        optimum = card.optimum
        if card.model and optimum and not (card.model.hidden or optimum.relative or result.followed):
            return [(values, lambda ax: draw_against(learned, optimum.v, ax))]
        return [(values, partial(draw_values, learned, None))]
    if result.followed is not None:
        return [("The policy followed", partial(draw_values, learned, None))]
    subjects = {f"Greedy route of {name}": learned}
    if best := card.best_exploring:
        title = f"Best route at ε = {best.epsilon:g}" if best.epsilon else "An optimal route"
        subjects[title] = subject_of(best)
    limits = value_limits(card.model, *(subject.values for subject in subjects.values()))
    return [(title, partial(draw_routes, subject, limits)) for title, subject in subjects.items()]


def _height_of_maps(problem: Problem, n_maps: int) -> float:
    grid = getattr(problem, "grid", None)
    return n_maps * (min(map_height(grid, MAP_WIDTH), 2.8) + 0.4) if grid else 0


def _stack(part: Any, panels: list[Panel]) -> None:
    for ax, (title, draw) in zip(part.subplots(len(panels), squeeze=False)[:, 0], panels, strict=True):
        draw(ax)
        set_title(ax, title)
