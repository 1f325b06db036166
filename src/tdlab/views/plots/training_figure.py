"""Whole figures, as `--plot` and the `plot` methods draw them."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

from tdlab.agents.features.coder import Coder
from tdlab.exact.evaluation.evaluate import Evaluation
from tdlab.exact.solving import Solution
from tdlab.learning.scoring.scorecard import Scorecard
from tdlab.problems import Problem
from tdlab.support.files import PathLike
from tdlab.views.plots import learning_curves, policy_plots
from tdlab.views.plots.heat_maps import map_height, value_limits
from tdlab.views.render.document import counted
from tdlab.views.reports.units import Units
from tdlab.views.style import PALETTE, check_figure_path, literal, new_figure, save_figure, set_title, tidy

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

    from tdlab.learning.scoring.monte_carlo import Rollouts

Panel = tuple[str, Callable[["Axes"], Any]]
"""A title, and what draws under it."""
CHART_WIDTH, CHART_HEIGHT, MAP_WIDTH = 5.7, 3.8, 4.4


def shown_or_saved(draw: Callable[[bool], "Figure"], path: PathLike | None, overwrite: bool) -> "Figure":
    """Without a path the figure is pyplot's, so that a notebook or `plt.show()` shows it."""
    if path is None:
        return draw(True)
    check_figure_path(path, overwrite)
    figure = draw(False)
    save_figure(figure, path, overwrite)
    return figure


def training_figure(card: Scorecard, pyplot: bool = False) -> "Figure":
    """The learning curve beside what one run learned, and below them whatever the checkpoints show."""
    result = card.result
    labelled = {result.agent.name: result}
    runs = int(result.furthest.sum())
    spread = f"mean of {runs:,} runs, 95% band" if runs > 1 else "one run"
    curve: Panel = (
        f"While learning ({spread})",
        lambda ax: learning_curves.draw_learning(labelled, [card], None, True, ax),
    )
    learned, over_time = _learned_panels(card), _checkpoint_panels(card)
    top = max(CHART_HEIGHT, _heights(result.problem, len(learned)))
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
        panels.append((title, lambda ax: learning_curves.draw_greedy_values(labelled, [card], ax)))
    if (table := card.limiting_table) is not None:
        panels.append(
            (
                "Error against the exact table",
                lambda ax: learning_curves.error_curves(result, table, "rms", ax=ax),
            )
        )
    return panels


def _learned_panels(card: Scorecard) -> list[Panel]:
    result, (run, name) = card.result, card.shown_run
    values = f"{Units.of(result.problem).words('Values')} of {name}"
    if isinstance(result.rows, Coder):
        surface: Panel = (values, lambda ax: policy_plots.value_surface(result, run, ax=ax))
        return [surface] if len(result.rows.low) == 2 else []
    if not card.exact and card.model and not result.rows_are_states:
        return []
    learned = policy_plots.subject_of(result, run)
    if not (card.model and card.model.grid):
        if (
            card.model
            and card.optimum
            and not (card.model.hidden or card.optimum.relative or result.followed)
        ):
            exact = card.optimum.v
            return [(values, lambda ax: policy_plots.draw_against(learned, exact, ax))]
        return [(values, lambda ax: policy_plots.draw_values(learned, None, ax))]
    if result.followed is not None:
        return [("The policy followed", lambda ax: policy_plots.draw_values(learned, None, ax))]
    subjects = {f"Greedy route of {name}": learned}
    if best := card.best_exploring:
        title = f"Best route at ε = {best.epsilon:g}" if best.epsilon else "An optimal route"
        subjects[title] = policy_plots.subject_of(best)
    limits = value_limits(card.model, *(subject.values for subject in subjects.values()))
    return [
        (title, lambda ax, subject=subject: policy_plots.draw_routes(subject, limits, ax))  # type: ignore[misc]
        for title, subject in subjects.items()
    ]


def _heights(problem: Problem, n_maps: int) -> float:
    grid = getattr(problem, "grid", None)
    return n_maps * (min(map_height(grid, MAP_WIDTH), 2.8) + 0.4) if grid else 0


def _stack(part: Any, panels: list[Panel]) -> None:
    for ax, (title, draw) in zip(part.subplots(len(panels), squeeze=False)[:, 0], panels, strict=True):
        draw(ax)
        set_title(ax, title)


def answer_figure(answer: Solution | Evaluation, pyplot: bool = False) -> "Figure":
    """The exact values: on a grid under the policy's arrows, and otherwise as a chart."""
    model = answer.model
    draw = policy_plots.policy_map if model.grid else policy_plots.value_map
    figure = new_figure(6.8, map_height(model.grid, 5.6) + 0.5 if model.grid else 4, pyplot)
    figure.set_layout_engine("constrained", w_pad=0.15, h_pad=0.08)
    what, score, units = "value", answer.value, Units.of(model)
    if model.continuing and np.isinf(answer.value):
        what, score = "reward per step", answer.reward_per_step
    if isinstance(answer, Solution):
        what = f"best {what} at ε = {answer.epsilon:g}" if answer.epsilon else f"optimal {what}"
    if answer.horizon is not None:
        what += f" with {counted(answer.horizon, 'step')} left"
    title = f"{model.name}: the {units.words(what)} is {units.amount(score).text}"
    _stack(figure, [(title, lambda ax: draw(answer, ax=ax))])
    return figure


def scores_figure(scores: "Solution | Evaluation | Rollouts") -> "Figure":
    return answer_figure(scores) if isinstance(scores, Solution | Evaluation) else rollouts_figure(scores)


def rollouts_figure(played: "Rollouts") -> "Figure":
    figure = new_figure()
    ax = figure.add_subplot()
    units = Units.of(played.problem)
    ax.hist(units.sign * played.returns, min(40, 2 * len(np.unique(played.returns)) + 1), color=PALETTE[0])
    tidy(ax, units.words("Return"), "Episodes")
    set_title(ax, f"{played.problem.name}: {counted(len(played.returns), 'fresh episode')}")
    return figure
