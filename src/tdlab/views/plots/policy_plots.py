"""Pictures of what one run learned, or of an exact answer."""

from dataclasses import replace
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from tdlab.agents.features.tabular import Rows
from tdlab.agents.policies.linear_policy import TilePolicy
from tdlab.agents.policies.tabular_policy import Policy
from tdlab.errors import InputError
from tdlab.exact.evaluation.evaluate import Evaluation, evaluate
from tdlab.exact.solving import Solution
from tdlab.learning.result import Result
from tdlab.learning.scoring.reference_values import main_score
from tdlab.learning.scoring.scorecard import Scorecard
from tdlab.problems import Problem
from tdlab.problems.model import Model
from tdlab.support.arrays import Floats, Ints
from tdlab.support.labels import as_text
from tdlab.views.plots.heat_maps import draw_arrows, draw_route, heat_map
from tdlab.views.plots.routes import grid_of, route_of
from tdlab.views.style import INK, axes_or_new, colour_of, literal, tidy
from tdlab.views.units import Units

if TYPE_CHECKING:
    from matplotlib.axes import Axes

Source = Result | Solution | Evaluation
"""What `train`, `solve` or `evaluate` gave. Of a result, the median run is shown unless `run` is given."""
Limits = tuple[float, float] | None
MAX_NAMED, LONGEST_NAME = 20, 16
SURFACE_POINTS = 120


class Subject(NamedTuple):
    problem: Problem
    policy: Policy
    values: Floats
    """For each state."""
    label: str
    colour: Any = INK
    actions: Ints | None = None
    """One safe action for each state, where following any of the policy's ties might never end."""


def subject_of(source: Source, run: int | str | None = None) -> Subject:
    subject = _in_rewards(source, run)
    units = Units.of(subject.problem)
    return subject._replace(values=units.sign * subject.values, label=units.words(subject.label))


def _in_rewards(source: Source, run: int | str | None) -> Subject:
    if isinstance(source, Solution):
        values, label = (source.bias, "Relative value") if source.relative else (source.v, "Exact value")
        return Subject(source.model, source.first_policy, values, label, INK, source.actions)
    if isinstance(source, Evaluation):
        policy = Policy(source.rows, source.probabilities)
        if main_score(source)[0] != "value":
            return Subject(source.model, policy, source.relative_state_values, "Relative value")
        return Subject(source.model, policy, source.state_values, "Exact value")
    if not isinstance(source, Result):
        raise InputError(
            f"a {type(source).__name__} cannot be drawn; give what train, solve or evaluate gave."
        )
    learned = _policy_of(source, run)
    if isinstance(learned, TilePolicy):
        raise InputError(f"{source.problem.name} has continuous observations; draw its value_surface.")
    problem, colour = source.problem, colour_of(source.agent.method)
    if isinstance(problem, Model) and not source.rows_are_states:
        return _in_rewards(evaluate(problem, learned), None)._replace(policy=learned, colour=colour)
    if followed := source.followed:
        learned = replace(learned, probabilities=followed.probabilities)
    assert learned.v is not None
    return Subject(problem, learned, np.where(learned.unvisited, np.nan, learned.v), "Learned value", colour)


def _policy_of(result: Result, run: int | str | None) -> Policy | TilePolicy:
    return result.policy(Scorecard(result).shown_run[0] if run is None else run)


def value_map(
    source: Source, run: int | str | None = None, *, limits: Limits = None, ax: "Axes | None" = None
) -> "Axes":
    """The value of each state: a heat map on a grid, and otherwise a chart. Unvisited states stay blank."""
    return draw_values(subject_of(source, run), limits, ax)


def draw_values(subject: Subject, limits: Limits, ax: "Axes | None") -> "Axes":
    problem = subject.problem
    if getattr(problem, "grid", None):
        return heat_map(problem, subject.values, label=subject.label, limits=limits, ax=ax)
    names = [*problem.states[: MAX_NAMED + 1]] if isinstance(problem, Model) else subject.policy.rows.texts
    return _by_state(names, subject.values, subject.label, subject.colour, ax)


def draw_against(subject: Subject, exact: Floats, ax: "Axes") -> "Axes":
    """A point for each visited state. One on the diagonal has been learned exactly."""
    known = np.isfinite(subject.values) & np.isfinite(exact)
    units = Units.of(subject.problem)
    x, y = units.sign * exact[known], subject.values[known]
    ax.plot(
        x, y, "o", color=subject.colour, ms=4, mew=0, alpha=0.6, rasterized=len(x) > 5000, label="a state"
    )
    if len(x):
        ax.axline((x[0], x[0]), slope=1, color=INK, linestyle="--", linewidth=1, label="no error")
        ax.legend(fontsize=8.5, edgecolor="none")
    tidy(ax, units.words("Optimal value"), subject.label)
    return ax


def routes(
    source: Source, run: int | str | None = None, *, limits: Limits = None, ax: "Axes | None" = None
) -> "Axes":
    """The greedy route over the value map: a line, or where chance moves the agent, arrows."""
    return draw_routes(subject_of(source, run), limits, ax)


def draw_routes(subject: Subject, limits: Limits, ax: "Axes | None") -> "Axes":
    grid_of(subject.problem)
    policy = subject.policy if subject.actions is None else subject.actions
    return draw_route(draw_values(subject, limits, ax), subject.problem, policy, subject.colour)


def policy_map(
    source: Source, run: int | str | None = None, *, limits: Limits = None, ax: "Axes | None" = None
) -> "Axes":
    """The likeliest actions in every cell, ties included, over the value map."""
    subject = subject_of(source, run)
    model, grid = grid_of(subject.problem)
    policy = subject.policy
    if not (model.hidden or policy.rows.remembers):
        chosen = policy.likeliest & ~policy.unvisited[:, None]
    else:
        chosen = route_of(model, policy).taken
    ax = draw_values(subject, limits, ax)
    draw_arrows(ax, grid, chosen, subject.colour)
    return ax


def visit_map(result: Result, run: int | None = None, *, ax: "Axes | None" = None) -> "Axes":
    """How often each row of Q was learned from, on a log scale: the mean over runs, unless `run` is given."""
    if not isinstance(result.rows, Rows):
        raise InputError(f"{result.problem.name} has continuous observations; draw its value_surface.")
    visits = (
        result.visits[result.furthest].mean(axis=0) if run is None else np.asarray(result.policy(run).visits)
    )
    visits, label = visits.sum(axis=1), "Visits per run" if run is None else "Visits"
    if getattr(result.problem, "grid", None) and result.rows_are_states:
        return heat_map(result.problem, visits, label=label, colours="magma", log=True, ax=ax)
    names = result.rows.texts if len(visits) <= MAX_NAMED else ()
    noun, colour = "State" if result.rows_are_states else "Row of Q", colour_of(result.agent.method)
    ax = _by_state(names, np.where(visits > 0, visits, np.nan), label, colour, ax, noun)
    if visits.any():
        (ax.set_xscale if names else ax.set_yscale)("log")
    return ax


def _by_state(
    names: Any, values: Floats, label: str, colour: Any, ax: "Axes | None", noun: str = "State"
) -> "Axes":
    """Names are listed down the side, where long ones cannot run into each other."""
    ax, shown = axes_or_new(ax), np.where(np.isfinite(values), values, np.nan)
    size = 5 if len(values) <= MAX_NAMED else 3.5 if len(values) < 1000 else 2
    look: Any = {"color": colour, "markersize": size, "markeredgewidth": 0, "rasterized": len(values) > 5000}
    if len(values) > MAX_NAMED:
        ax.plot(shown, "o", **look)
        tidy(ax, f"{noun}, by number", label)
        return ax
    texts = [*map(_shortened, map(as_text, names))]
    if len(set(texts)) < len(texts):
        texts = [f"{number}: {text}" for number, text in enumerate(texts)]
    ax.plot(shown, range(len(shown)), "o", **look)
    ax.set_yticks(range(len(texts)), [*map(literal, texts)], size=8.5)
    ax.set_ylim(len(texts) - 0.5, -0.5)
    tidy(ax, label, "")
    return ax


def _shortened(name: str) -> str:
    """Long names tend to differ at their ends, so the middle goes. Some scripts are twice as wide."""
    from rich.cells import cell_len

    half = int(LONGEST_NAME * len(name) / max(cell_len(name), 1)) // 2
    return name if cell_len(name) <= LONGEST_NAME else f"{name[: half - 1]}…{name[-half:]}"


def value_surface(
    source: Result | TilePolicy, run: int | str | None = None, *, ax: "Axes | None" = None
) -> "Axes":
    """max Q over a two-dimensional continuous state: a heat map, or on 3-D axes a surface.

    Regions that learning never came near stay blank.
    """
    policy = _policy_of(source, run) if isinstance(source, Result) else source
    if not (isinstance(policy, TilePolicy) and len(policy.coder.low) == 2):
        raise InputError(
            "a value surface needs observations of two continuous numbers; draw the curves instead."
        )
    x, y = np.meshgrid(*np.linspace(policy.coder.low, policy.coder.high, SURFACE_POINTS).T)
    points = np.column_stack([x.ravel(), y.ravel()])
    values = policy.action_values(points).max(axis=1)
    if (visits := policy.visits_near(points)) is not None:
        values[(visits == 0).any(axis=1)] = np.nan
    heights, ax = np.ma.masked_invalid(values.reshape(x.shape)), axes_or_new(ax, 5.4)
    ax.set(xlabel="Observation 0", ylabel="Observation 1")
    if ax.name == "3d":
        ax.plot_surface(x, y, heights.filled(np.nan), cmap="viridis", linewidth=0)  # type: ignore[attr-defined]
        ax.set(zlabel="Learned value")
    else:
        mesh = ax.pcolormesh(x, y, heights, cmap="viridis", rasterized=True)
        ax.figure.colorbar(mesh, ax=ax, label="Learned value")
    return ax
