"""From the arguments of `compare` to its result."""

from collections.abc import Sequence
from concurrent.futures import Executor
from dataclasses import replace
from typing import Any

from tdlab.agents.agent import Agent
from tdlab.agents.features.tabular import Rows
from tdlab.agents.policies.tabular_policy import Policy
from tdlab.errors import InputError, check_count
from tdlab.experiments.comparison import Comparison
from tdlab.experiments.run_experiment import Resources, run_experiment
from tdlab.experiments.run_shard import check_score
from tdlab.experiments.shard_store import Folder
from tdlab.experiments.shards import Conditions
from tdlab.experiments.sweep import Sweep
from tdlab.learning.budget import Budget
from tdlab.learning.engine.choose_features import check_can_follow, followed_policy, layout_for
from tdlab.learning.engine.run_batch import checkpoint_times
from tdlab.learning.scoring.reference_values import References
from tdlab.problems import Problem
from tdlab.problems.live_environment import Live
from tdlab.problems.model import Model
from tdlab.support.files import PathLike

MEASURES = ("return", "discounted_return", "reward_per_step")
RUNS = 30
LIVE_RUNS = 5
"""Each step of a live environment costs a call into Python."""


def runs_for(problem: Problem, runs: int | None) -> int:
    usual = LIVE_RUNS if isinstance(problem, Live) else RUNS
    return usual if runs is None else check_count("runs", runs)


def check_executor(executor: object) -> None:
    if executor is not None and not isinstance(executor, Executor):
        raise InputError(
            f"executor is {executor!r}; give a concurrent.futures.Executor, "
            "such as ProcessPoolExecutor() or a Dask client's get_executor()."
        )


def measure_for(problem: Problem, measure: str | None) -> str:
    if measure is None:
        return "reward_per_step" if isinstance(problem, Model) and problem.continuing else "return"
    if measure not in MEASURES:
        raise InputError(f"measure is {measure!r}; give one of {', '.join(MEASURES)}.")
    return measure


def checkpoints_for(
    problem: Problem, budget: Budget, checkpoints: int | Sequence[int] | None
) -> tuple[int, ...]:
    times = checkpoint_times(budget.size, checkpoints)
    if times and not isinstance(problem, Model):
        raise InputError(f"checkpoints are scored exactly, and {problem.name} has no model; leave them out.")
    return tuple(times)


def policy_to_follow(problem: Problem, agents: Sequence[Agent], policy: Any) -> Policy:
    """As a table, which can be saved and sent to workers where a function could not."""
    for agent in agents:
        check_can_follow(agent)
    layout = layout_for(problem, agents[0])
    probabilities = followed_policy(problem, layout, policy)
    assert isinstance(layout.rows, Rows)
    assert probabilities is not None
    return Policy(layout.rows, probabilities)


def run_comparison(
    conditions: Conditions, sweep: Sweep, runs: int, pick_by: str | None, resources: Resources
) -> Comparison:
    if pick_by is not None:
        check_score(conditions, pick_by)
    retested = pick_by is not None and sweep.n_points > 1
    split = sweep.n_points / (sweep.n_points + retested)
    try:
        measured = run_experiment(conditions, sweep.agents, range(runs), _part(resources, 0, split))
        comparison = Comparison(conditions, sweep, range(runs), measured, References(conditions.problem))
        if pick_by and retested:
            comparison.winners = comparison.retest(pick_by, _part(resources, split, 1))
    except KeyboardInterrupt:
        if resources.folder:
            raise
        raise SweepInterrupted(conditions, sweep, runs, resources) from None
    return comparison


class SweepInterrupted(KeyboardInterrupt):
    """Ctrl-C during a comparison that has no `output` folder."""

    def __init__(self, conditions: Conditions, sweep: Sweep, runs: int, resources: Resources) -> None:
        super().__init__("this exception's save(folder) keeps the work done, for compare(..., output=folder)")
        self._experiment = conditions, sweep.agents, range(runs)
        self.shards = [shard for finished in resources.finished for shard in finished]

    def save(self, path: PathLike) -> None:
        folder = Folder(path)
        folder.claim(*self._experiment)
        for shard, measured in self.shards:
            folder.save(shard, measured)


def _part(resources: Resources, first: float, last: float) -> Resources:
    """The same resources, for work that fills one stretch of the progress bar."""
    show = resources.progress
    return replace(resources, progress=show and (lambda share: show(first + share * (last - first))))
