"""Running one piece, and boiling it down to a few numbers for each run and a curve for each setting."""

from typing import NamedTuple

import numpy as np

from tdlab.errors import InputError
from tdlab.experiments.judging import Columns, judge
from tdlab.experiments.shards import Conditions, Shard
from tdlab.experiments.statistics import Moments
from tdlab.kernels import state
from tdlab.learning.engine.batch import Batch
from tdlab.learning.engine.run_batch import Checkpoints, Progress, run_batch
from tdlab.problems import Problem
from tdlab.problems.model import Model
from tdlab.support.arrays import Floats

WINDOW = 10
"""The early and the final score each cover one part in this many of the budget."""

COUNTS = ("steps", "episodes", "cut_episodes", "diverged")
SPANS = ("early", "final", "overall")


class Measured(NamedTuple):
    columns: Columns
    """Each is (settings, runs), or (settings, runs, checkpoints)."""
    curves: Moments
    """(settings, points)"""


def window(bins: int) -> int:
    """How many points of a run's curve the early and the final score cover."""
    return max(1, bins // WINDOW)


def score_names(problem: Problem) -> list[str]:
    if not isinstance(problem, Model):
        return [*SPANS, "greedy", "greedy_return"]
    return [*SPANS, "greedy", *(["greedy_reward_per_step"] if problem.continuing else []), "exploring"]


def check_score(conditions: Conditions, score: str) -> None:
    known = score_names(conditions.problem)
    if score not in known:
        raise InputError(f"there is no score {score!r} here; give one of {', '.join(known)}.")


def column_shapes(conditions: Conditions) -> dict[str, tuple[int, ...]]:
    """What is kept of each run."""
    problem = conditions.problem
    names = [*score_names(problem), *COUNTS]
    if isinstance(problem, Model):
        names += ["last_epsilon"] if problem.continuing else ["last_epsilon", "never_ends"]
    shapes: dict[str, tuple[int, ...]] = dict.fromkeys(names, ())
    if conditions.checkpoints:
        shapes |= dict.fromkeys(("greedy_over_time", "error_over_time"), (len(conditions.checkpoints),))
    return shapes


def measure_piece(
    conditions: Conditions, piece: Shard, first_run: int, threads: int = 1, progress: Progress | None = None
) -> Measured:
    batch = conditions.batch(piece.agents, piece.runs)
    checkpoints = Checkpoints.planned(batch, conditions.checkpoints or None)
    run_batch(batch, threads, checkpoints, progress)

    totals, counts = _totals_and_counts(batch, conditions.measure)
    size = window(batch.budget.bins)
    spans = dict(zip(SPANS, (slice(size), slice(-size, None), slice(None)), strict=True))
    with np.errstate(invalid="ignore"):
        columns = {
            name: totals[:, span].sum(axis=1) / counts[:, span].sum(axis=1) for name, span in spans.items()
        }
    columns |= judge(batch, checkpoints, threads, first_run)
    diverged = batch.records["diverged"] != 0
    for name in set(score_names(batch.problem)) - {"exploring"}:
        # Leaving such a run out would flatter its setting, so it ranks below every other.
        columns[name][diverged] = -np.inf
    for name in COUNTS:
        columns[name] = batch.records[name].astype(np.float64)

    shape = len(piece.agents), len(piece.runs)
    curves = _curves(batch, conditions, totals, counts).reshape(*shape, -1)
    return Measured(
        {name: column.reshape(*shape, *column.shape[1:]) for name, column in columns.items()},
        Moments.of(curves, axis=1),
    )


def _totals_and_counts(batch: Batch, measure: str) -> tuple[Floats, Floats]:
    """(runs or 1, bins) each. Over any span, the measure is the sum of the one over the sum of the other."""
    curves, budget = batch.curves, batch.budget
    if measure == "reward_per_step":
        if budget.steps:
            return curves[:, state.REWARDS], np.diff(budget.bin_ends, prepend=0.0)[None]
        return curves[:, state.RETURNS], curves[:, state.LENGTHS]
    totals = curves[:, state.RETURNS if measure == "return" else state.DISCOUNTED_RETURNS]
    return totals, curves[:, state.EPISODES_ENDED] if budget.steps else np.ones((1, budget.bins))


def _curves(batch: Batch, conditions: Conditions, totals: Floats, counts: Floats) -> Floats:
    """(runs, points), NaN where no episode ended or the run had diverged."""
    ends = conditions.point_ends
    if len(ends) < batch.budget.bins:
        firsts = np.append(0, ends[:-1])
        totals, counts = np.add.reduceat(totals, firsts, axis=1), np.add.reduceat(counts, firsts, axis=1)
    with np.errstate(invalid="ignore"):
        curves = totals / counts
    if batch.records["diverged"].any():
        curves[batch.budget.bin_ends[ends - 1] > batch.spent[:, None]] = np.nan
    return curves
