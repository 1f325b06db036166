"""Running one shard, and reducing it to a few numbers for each run and a curve for each setting."""

from typing import NamedTuple

import numpy as np

from tdlab.errors import InputError
from tdlab.exact.mdp.matrices import mdp_matrices
from tdlab.experiments.shards import Conditions, Shard
from tdlab.experiments.statistics import Moments
from tdlab.kernels import run_state
from tdlab.learning.engine.batch import Batch
from tdlab.learning.engine.run_batch import Checkpoints, Progress, run_batch
from tdlab.learning.learned_policies import last_epsilons
from tdlab.learning.result import Result
from tdlab.learning.scoring.reference_values import limiting_table, main_measure, where_taken
from tdlab.learning.scoring.score_runs import RunScores
from tdlab.problems import Problem
from tdlab.problems.model import Model
from tdlab.support.arrays import Floats

WINDOW = 10
"""The early and the final score each cover one part in this many of the budget."""

COUNTS = ("steps", "episodes", "cut_episodes", "diverged")
SPANS = ("early", "final", "overall")
BY_MEAN = (*SPANS, "error")
"""The scores that are summed up by their mean. Others may be infinite, and go by their median."""
EXPLORING_RUNS = 1_000
"""Of each setting, so many runs have their exploring policy evaluated. No two such policies are alike, and
evaluating one takes about as long as a short run does."""

Columns = dict[str, Floats]
"""Numbers by name, with the runs along the first axis."""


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
    known = score_names(conditions.problem) + (["error"] if conditions.checkpoints else [])
    if score == "error" and score not in known:
        raise InputError(
            "the error is measured on a model, at checkpoints; give checkpoints=1 for the end alone."
        )
    if score not in known:
        raise InputError(f"there is no score {score!r} here; give one of {', '.join(known)}.")


def column_shapes(conditions: Conditions) -> dict[str, tuple[int, ...]]:
    """What is kept of each run."""
    problem = conditions.problem
    names = [*score_names(problem), *COUNTS]
    if isinstance(problem, Model):
        names += ["last_epsilon"] if problem.continuing else ["last_epsilon", "never_ends"]
    if main_measure(problem) != "value":
        names.append("by_reward_per_step")  # a saved shard without this mark holds infinite values
    shapes: dict[str, tuple[int, ...]] = dict.fromkeys(names, ())
    if conditions.checkpoints:
        shapes |= dict.fromkeys(("greedy_over_time", "error_over_time"), (len(conditions.checkpoints),))
    return shapes


def measure_shard(
    conditions: Conditions, shard: Shard, first_run: int, threads: int = 1, progress: Progress | None = None
) -> Measured:
    batch = conditions.batch(shard.agents, shard.runs)
    checkpoints = Checkpoints.planned(batch, conditions.checkpoints or None)
    run_batch(batch, threads, checkpoints, progress)

    totals, counts = _totals_and_counts(batch, conditions.measure)
    size = window(batch.budget.bins)
    spans = dict(zip(SPANS, (slice(size), slice(-size, None), slice(None)), strict=True))
    with np.errstate(invalid="ignore"):
        columns = {
            name: totals[:, span].sum(axis=1) / counts[:, span].sum(axis=1) for name, span in spans.items()
        }
    result = Result(batch, checkpoints)
    columns |= _policy_scores(result, RunScores(batch, threads), first_run)
    for name in set(score_names(batch.problem)) - {"exploring"}:
        # Leaving such a run out would flatter its setting, so it ranks below every other.
        columns[name][result.diverged] = -np.inf
    for name in COUNTS:
        columns[name] = getattr(result, name).astype(np.float64)

    shape = len(shard.agents), len(shard.runs)
    curves = _curves(batch, conditions, totals, counts).reshape(*shape, -1)
    return Measured(
        {name: column.reshape(*shape, *column.shape[1:]) for name, column in columns.items()},
        Moments.of(curves, axis=1),
    )


def _policy_scores(result: Result, scores: RunScores, first_run: int) -> Columns:
    """`first_run` is the experiment's."""
    model, batch, stable = result.problem, result.batch, ~result.diverged
    columns = {"greedy": scores.of()}
    if not isinstance(model, Model):
        return columns | {"greedy_return": scores.of("return")}
    if model.continuing:
        columns["greedy_reward_per_step"] = scores.of("reward_per_step")
        if main_measure(model) != "value":
            columns["by_reward_per_step"] = np.ones(result.runs)
    else:
        # Where every step costs, the value already says whether an episode may go on for ever.
        all_cost = model.gamma == 1 and mdp_matrices(model).going_on_costs
        endless = np.isneginf(columns["greedy"]) if all_cost else scores.of("ending_chance") < 1
        columns["never_ends"] = (endless & stable).astype(np.float64)

    epsilons = last_epsilons(batch)
    wanted = np.tile(np.asarray(batch.run_numbers) - first_run, len(batch.agents)) < EXPLORING_RUNS
    exploring = np.where(wanted, np.where(stable, columns["greedy"], -np.inf), np.nan)
    runs = np.flatnonzero((epsilons != 0) & stable & wanted)
    exploring[runs] = scores.exploring(runs)
    columns |= {"exploring": exploring, "last_epsilon": np.where(stable, epsilons, np.nan)}
    return columns | _checkpoint_scores(result, model, scores) if len(result.checkpoints.times) else columns


def _checkpoint_scores(result: Result, model: Model, scores: RunScores) -> Columns:
    greedy = scores.of_tables(result.checkpoints.values)
    stopped, errors = np.isnan(greedy), np.full(greedy.shape, np.nan)
    if (table := limiting_table(model, result.agent, result.followed)) is not None:
        table = table if result.followed is None else where_taken(model, result.followed, table)
        with np.errstate(over="ignore", invalid="ignore"):
            errors = np.where(stopped, np.inf, result.errors(table, "rms", at_checkpoints=True))
    return {"greedy_over_time": np.where(stopped, -np.inf, greedy), "error_over_time": errors}


def _totals_and_counts(batch: Batch, measure: str) -> tuple[Floats, Floats]:
    """(runs or 1, bins) each. Over any span, the measure is the sum of the one over the sum of the other."""
    curves, budget = batch.curves, batch.budget
    if measure == "reward_per_step":
        if budget.steps:
            return curves[:, run_state.REWARDS], np.diff(budget.bin_ends, prepend=0.0)[None]
        return curves[:, run_state.RETURNS], curves[:, run_state.LENGTHS]
    totals = curves[:, run_state.RETURNS if measure == "return" else run_state.DISCOUNTED_RETURNS]
    return totals, curves[:, run_state.EPISODES_ENDED] if budget.steps else np.ones((1, budget.bins))


def _curves(batch: Batch, conditions: Conditions, totals: Floats, counts: Floats) -> Floats:
    """(runs, points), NaN where no episode ended or the run had diverged."""
    ends = conditions.point_ends
    if len(ends) < batch.budget.bins:
        starts = np.append(0, ends[:-1])
        totals, counts = np.add.reduceat(totals, starts, axis=1), np.add.reduceat(counts, starts, axis=1)
    with np.errstate(invalid="ignore"):
        curves = totals / counts
    if batch.records["diverged"].any():
        curves[batch.budget.bin_ends[ends - 1] > batch.spent[:, None]] = np.nan
    return curves
