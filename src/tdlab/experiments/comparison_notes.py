"""What a reader of a comparison's numbers should know."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np

from tdlab.agents.features.coder import Coder
from tdlab.learning.engine.choose_features import layout_for
from tdlab.learning.learned_policies import divergence_message
from tdlab.learning.scoring.reference_values import main_measure
from tdlab.problems.model import Model
from tdlab.support.arrays import Bools

if TYPE_CHECKING:
    from tdlab.experiments.comparison import Comparison

MAX_DESCRIBED, MAX_NAMED = 40, 3


def notes_on(comparison: "Comparison") -> Iterator[str]:
    problem, kept = comparison.problem, comparison.measured.columns
    yield from (*problem.notes, *comparison.sweep.notes)
    if tunings := [tuning for _, tuning in comparison.conditions.tuned.values() if tuning]:
        yield (
            f"Pilots chose what {len(tunings):,} of the settings left out, each for itself, in "
            f"{sum(tuning.steps for tuning in tunings):,} steps that the scores do not count."
        )
    for title in dict.fromkeys(agent.title for agent in comparison.sweep.agents if agent.learns_policy):
        yield f"The greedy scores of {title} are those of the stochastic policy that it learned."
    coders = (layout_for(problem, agent).rows for agent in comparison.agents[:MAX_DESCRIBED])
    yield from dict.fromkeys(f"Features: {coder}." for coder in coders if isinstance(coder, Coder))
    if cut := int(kept["cut_episodes"].sum()):
        yield (
            f"{cut:,} of {kept['episodes'].sum():,.0f} episodes were cut by a time limit, in "
            f"{_where(comparison, kept['cut_episodes'] > 0)}. They count with what they had earned."
        )
    if (diverged := kept["diverged"] > 0).any():
        first = comparison.agents[int(diverged.any(axis=1).argmax())]
        yield (
            f"The table diverged in {_where(comparison, diverged)}. Such a run scores -inf, so its setting "
            f"has a median but no mean, and it leaves the curve where it stopped. {divergence_message(first)}"
        )
    if (missing := np.isnan(kept["final"]) | np.isnan(kept["early"])).any():
        yield (
            f"No episode ended in the early or the final part of {_where(comparison, missing)}, so that "
            "score is of the other runs. The measure reward_per_step counts every run."
        )
    if main_measure(problem) != "value":
        yield "The problem never ends, so values are infinite; policies are scored by reward per step."
    found = map(comparison.references.greedy, comparison.agents if isinstance(problem, Model) else ())
    unproved = {best.policy.rows.memory for best in found if best and not best.proved}
    if unproved:
        yield (
            f"For memory {', '.join(map(str, sorted(unproved)))}, a short search could not prove its "
            "deterministic policy best, so no share of optimal runs is given."
        )


def _where(comparison: "Comparison", runs: Bools) -> str:
    """How many runs are marked, and of which settings."""
    counts = runs.sum(axis=1)
    worst = np.argsort(-counts, kind="stable")[: np.count_nonzero(counts)]
    named = [f"{comparison.labels[row]}: {counts[row]:,}" for row in worst[:MAX_NAMED]]
    more = [f"and {len(worst) - MAX_NAMED:,} more"] if len(worst) > MAX_NAMED else []
    return f"{counts.sum():,} of the runs ({'; '.join([*named, *more])})"
