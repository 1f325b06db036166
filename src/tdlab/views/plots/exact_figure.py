"""The whole figure of what `solve` or `evaluate` gave."""

from typing import TYPE_CHECKING

import numpy as np

from tdlab.exact.evaluation.evaluate import Evaluation
from tdlab.exact.solving import Solution
from tdlab.learning.scoring.reference_values import main_score
from tdlab.views.plots.heat_maps import map_height
from tdlab.views.plots.policy_plots import policy_map, value_map
from tdlab.views.render.document import counted
from tdlab.views.style import PALETTE, new_figure, set_title, tidy
from tdlab.views.units import Units

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from tdlab.learning.scoring.monte_carlo import Rollouts


def answer_figure(answer: Solution | Evaluation, pyplot: bool = False) -> "Figure":
    """The exact values: on a grid under the policy's arrows, and otherwise as a chart."""
    model = answer.model
    draw = policy_map if model.grid else value_map
    figure = new_figure(6.8, map_height(model.grid, 5.6) + 0.5 if model.grid else 4, pyplot)
    figure.set_layout_engine("constrained", w_pad=0.15, h_pad=0.08)
    (measure, score), units = main_score(answer), Units.of(model)
    what = measure.replace("_", " ")
    if isinstance(answer, Solution):
        what = f"best {what} at ε = {answer.epsilon:g}" if answer.epsilon else f"optimal {what}"
    if answer.horizon is not None:
        what += f" with {counted(answer.horizon, 'step')} left"
    title = f"{model.name}: the {units.words(what)} is {units.amount(score).text}"
    set_title(draw(answer, ax=figure.add_subplot()), title)
    return figure


def scores_figure(scores: "Solution | Evaluation | Rollouts") -> "Figure":
    return answer_figure(scores) if isinstance(scores, Solution | Evaluation) else _rollouts_figure(scores)


def _rollouts_figure(played: "Rollouts") -> "Figure":
    figure = new_figure()
    ax = figure.add_subplot()
    units = Units.of(played.problem)
    ax.hist(units.sign * played.returns, min(40, 2 * len(np.unique(played.returns)) + 1), color=PALETTE[0])
    tidy(ax, units.words("Return"), "Episodes")
    set_title(ax, f"{played.problem.name}: {counted(len(played.returns), 'fresh episode')}")
    return figure
