"""Results over time. Each function takes one result or several, and draws a curve for each."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from tdlab.errors import InputError
from tdlab.exact.evaluation.evaluate import evaluate
from tdlab.experiments.statistics import Moments, quantiles
from tdlab.experiments.sweep import sweep_of
from tdlab.learning.result import Result
from tdlab.learning.scoring.reference_values import NO_LIMIT, limiting_table
from tdlab.problems.model import Model
from tdlab.support.arrays import Floats, Ints
from tdlab.views.plots.draw_curves import Curve, Level, draw_curves
from tdlab.views.plots.reference_lines import curve_levels, policy_level, value_levels
from tdlab.views.reports.judgement import Judgement
from tdlab.views.style import strokes

if TYPE_CHECKING:
    from matplotlib.axes import Axes

Results = Result | Sequence[Result] | Mapping[str, Result]
"""The keys of a dict are the labels. Otherwise a label is the method, with the settings that differ."""

CURVES = {
    "returns": ("Return per episode", "expected_return"),
    "discounted_returns": ("Discounted return per episode", "value"),
    "lengths": ("Steps per episode", "expected_steps"),
    "reward_per_step": ("Reward per step", "reward_per_step"),
}
"""Each curve's axis label, and the exact score that matches it."""
MOST_POINTS = 500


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
    labelled = _labelled(results)
    judgements = [Judgement(result) for result in labelled.values()] if exact else []
    return draw_learning(labelled, judgements, of, clip, ax)


def draw_learning(
    labelled: Mapping[str, Result],
    judgements: Sequence[Judgement],
    of: str | None,
    clip: bool,
    ax: "Axes | None",
) -> "Axes":
    first = next(iter(labelled.values()))
    name = of or usual_curve(first)
    if name not in CURVES:
        raise InputError(f"of is {name!r}; give one of {', '.join(CURVES)}.")
    levels = {level.label: level for judged in judgements for level in _exact_levels(judged, name)}
    return draw_curves(
        _curves(
            labelled, lambda result: _mean_and_band(*_thinned(result, getattr(result, name)[result.furthest]))
        ),
        list(levels.values()),
        xlabel=first.budget.unit.capitalize(),
        ylabel=CURVES[name][0],
        clip=clip,
        ax=ax,
    )


def usual_curve(result: Result) -> str:
    continuing = isinstance(result.problem, Model) and result.problem.continuing
    return "reward_per_step" if continuing or not result.episodes.any() else "returns"


def error_curves(
    results: Results, exact: Any = None, norm: str = "max", *, ax: "Axes | None" = None
) -> "Axes":
    """The distance of Q from an exact table at each checkpoint, over the pairs that can be reached.

    By default the table is the one that the method tends to: that of a followed policy, the best at the last
    ε for the SARSAs, or Q* for Q-learning.
    """

    def errors(result: Result) -> tuple[Any, ...]:
        table = target_table(result) if exact is None else exact
        return _mean_and_band(result.checkpoints.times, result.errors(table, norm, at_checkpoints=True))

    labelled = _labelled(results)
    curves = _curves(labelled, errors)
    ylabel = f"{'Largest' if norm == 'max' else 'RMS'} error of Q"
    ax = draw_curves(curves, xlabel=_unit(labelled), ylabel=ylabel, clip=False, ax=ax)
    means = np.concatenate([np.asarray(curve.y) for curve in curves])
    means = means[np.isfinite(means)]
    if len(means) and 0 < 20 * means.min() < means.max():
        ax.set(yscale="log", ylim=(means.min() / 2, means.max() * 2))
    else:
        ax.set_ylim(bottom=0)
    return ax


def target_table(result: Result) -> Floats:
    model, agent = as_the_agent_discounts(result), result.agent
    if (followed := result.followed) and agent.method != "q-learning":
        return np.where(result.visits.any(axis=0), evaluate(model, followed).q, np.nan)
    if (table := limiting_table(model, agent)) is None:
        raise InputError(f"{NO_LIMIT}; give the one to use.")
    return table


def greedy_value_curves(results: Results, *, exact: bool = True, ax: "Axes | None" = None) -> "Axes":
    """The greedy policy's exact value at each checkpoint: the median run, with the middle half of the runs.

    The line is `solve`'s: the optimum or, where state is hidden, the best deterministic policy.
    """
    labelled = _labelled(results)
    judgements = [Judgement(result, exact=True) for result in labelled.values()]
    return draw_greedy_values(labelled, judgements if exact else [], ax)


def draw_greedy_values(
    labelled: Mapping[str, Result], judgements: Sequence[Judgement], ax: "Axes | None"
) -> "Axes":
    def quartiles(result: Result) -> tuple[Any, ...]:
        return result.checkpoints.times, *quantiles(result.checkpoint_scores().T, 0.5, 0.25, 0.75)

    lines = (value_levels(judged.targets, [judged.result.agent]) for judged in _one_per_memory(judgements))
    levels = {level.label: level for line in lines for level in line}
    gamma = next(iter(labelled.values())).problem.gamma
    return draw_curves(
        _curves(labelled, quartiles),
        list(levels.values()),
        xlabel=_unit(labelled),
        ylabel=f"Exact greedy value, γ = {gamma:g}",
        ax=ax,
    )


def as_the_agent_discounts(result: Result) -> Model:
    """The model whose values the table learns."""
    if not isinstance(result.problem, Model):
        raise InputError(
            f"{result.problem.name} has no model, so nothing is exact; draw its learning curves."
        )
    gamma = result.agent.gamma
    return result.problem if gamma is None else replace(result.problem, gamma=gamma)


def _exact_levels(judged: Judgement, curve: str) -> list[Level]:
    """Each is scored as the curve is: with its discount, and within its time limit."""
    if not (judged.model and judged.exact):
        return []
    result = judged.result
    score, limit = CURVES[curve][1], result.budget.max_steps
    if followed := result.followed:
        return [policy_level(judged.model, followed, "the policy followed", score, limit)]
    return curve_levels(judged.targets, [result.agent], [judged.epsilon or 0], score, limit)


def _one_per_memory(judgements: Sequence[Judgement]) -> Iterable[Judgement]:
    return {(one.result.agent.memory, one.result.agent.remember_actions): one for one in judgements}.values()


def _labelled(results: Results) -> dict[str, Result]:
    listed = list(results.values()) if isinstance(results, Mapping) else results
    listed = listed if isinstance(listed, Sequence) else [listed]
    if not listed or not all(isinstance(result, Result) for result in listed):
        raise InputError("there is nothing to draw; give what train returned, or a list or dict of such.")
    if len({result.budget.unit for result in listed}) > 1:
        raise InputError("some results count episodes and some steps; draw them on separate axes.")
    if isinstance(results, Mapping):
        return dict(results)
    return dict(zip(sweep_of([result.agent for result in listed], {}).labels, listed, strict=True))


def _unit(labelled: Mapping[str, Result]) -> str:
    return next(iter(labelled.values())).budget.unit.capitalize()


def _curves(labelled: Mapping[str, Result], points: Callable[[Result], tuple[Any, ...]]) -> list[Curve]:
    styles = strokes([result.agent.method for result in labelled.values()])
    return [
        Curve._make((*points(result), label, stroke))
        for (label, result), stroke in zip(labelled.items(), styles, strict=True)
    ]


def _mean_and_band(x: Ints, runs: Floats) -> tuple[Any, ...]:
    moments = Moments.of(runs)
    return x, moments.mean, *moments.interval


def _thinned(result: Result, curves: Floats) -> tuple[Ints, Floats]:
    """Average neighbouring episodes within each run: more of them where few runs would leave only noise."""
    ends = result.budget.bin_ends
    size = -(-len(ends) // (MOST_POINTS if result.runs >= 1000 else 100))
    if size == 1:
        return ends, curves
    firsts, known = np.arange(0, len(ends), size), ~np.isnan(curves)
    with np.errstate(invalid="ignore"):
        sums = np.add.reduceat(np.where(known, curves, 0), firsts, axis=1)
        means = sums / np.add.reduceat(known, firsts, axis=1, dtype=np.int64)
    return ends[np.minimum(firsts + size, len(ends)) - 1], means
