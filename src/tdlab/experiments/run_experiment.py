"""Running an experiment: taking up its saved shards, handing out the others, and joining them all."""

from collections.abc import Iterator, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass, field

import numpy as np

from tdlab.agents.agent import Agent
from tdlab.experiments.executors import Job, run_job
from tdlab.experiments.run_shard import Measured, column_shapes
from tdlab.experiments.shard_store import Folder
from tdlab.experiments.shards import Conditions, Shard, cut_into_shards
from tdlab.experiments.statistics import Moments
from tdlab.learning.engine.run_batch import Progress
from tdlab.support.arrays import check_fits


@dataclass(frozen=True)
class Resources:
    """How an experiment is run. None of it changes the results."""

    threads: int
    executor: Executor | None = None
    folder: Folder | None = None
    progress: Progress | None = None
    finished: list[Iterator[tuple[Shard, Measured]]] = field(default_factory=list)
    """For each experiment begun, the shards that it has finished, by which an interruption can save them."""


def run_experiment(
    conditions: Conditions, agents: Sequence[Agent], runs: range, resources: Resources
) -> Measured:
    whole = _Whole(conditions, len(agents), runs)
    resources.finished.append(whole.shards())
    shards, folder = cut_into_shards(conditions, agents, runs), resources.folder
    if folder and not folder.claimed:  # only now is it known that the experiment can be run
        folder.claim(conditions, agents, runs)
    missing = {}
    for number, shard in enumerate(shards):
        saved = folder and folder.load(shard, whole.shapes, len(conditions.point_ends))
        if saved:
            whole.add(shard, saved)
        else:
            missing[number] = shard

    def deliver(number: int, measured: Measured) -> None:
        if folder:
            folder.save(shards[number], measured)
        whole.add(shards[number], measured)

    def report(shares: dict[int, float]) -> None:
        if resources.progress:
            begun = sum(
                share * len(shards[at].settings) * len(shards[at].runs) for at, share in shares.items()
            )
            resources.progress((whole.runs_added + begun) / (len(agents) * len(runs)))

    run_job(Job(conditions, missing, runs.start, deliver, report), resources.threads, resources.executor)
    return whole.measured


class _Whole:
    """Shards arrive in any order. Sums of floats depend on their order, so a curve waits for its turn."""

    def __init__(self, conditions: Conditions, settings: int, runs: range) -> None:
        self.shapes, points = column_shapes(conditions), len(conditions.point_ends)
        numbers = len(runs) * sum(np.prod(shape) for shape in self.shapes.values()) + 3 * points
        check_fits(
            f"the summaries of {len(runs):,} runs of {settings:,} settings",
            8.0 * settings * numbers,
            "use fewer runs, settings or checkpoints",
        )
        columns = {name: np.empty((settings, len(runs), *shape)) for name, shape in self.shapes.items()}
        curves = Moments(np.zeros((settings, points), np.int64), *np.zeros((2, settings, points)))
        self.measured = Measured(columns, curves)
        self.runs_added = 0
        self._first_run, self._runs = runs.start, runs
        self._added: list[tuple[Shard, Moments | None]] = []
        self._joined_up_to: dict[int, int] = {}
        self._waiting: dict[tuple[int, int], tuple[int, Moments]] = {}

    def add(self, shard: Shard, part: Measured) -> None:
        first, last = shard.runs.start - self._first_run, shard.runs.stop - self._first_run
        for name, column in self.measured.columns.items():
            column[shard.settings, first:last] = part.columns[name]
        self.runs_added += len(shard.settings) * len(shard.runs)
        self._added.append((shard, None if shard.runs == self._runs else part.curves))

        leader, curves = shard.settings[0], self.measured.curves
        self._waiting[leader, first] = last, part.curves
        while (leader, turn := self._joined_up_to.get(leader, 0)) in self._waiting:
            self._joined_up_to[leader], moments = self._waiting.pop((leader, turn))
            if turn:
                moments = Moments._make(array[shard.settings] for array in curves).joined(moments)
            for array, values in zip(curves, moments, strict=True):
                array[shard.settings] = values

    def shards(self) -> Iterator[tuple[Shard, Measured]]:
        """Those added so far, cut out again, since holding them as well would double the memory."""
        for shard, own_curves in self._added:
            runs = slice(shard.runs.start - self._first_run, shard.runs.stop - self._first_run)
            columns = {name: column[shard.settings, runs] for name, column in self.measured.columns.items()}
            curves = own_curves or Moments._make(array[shard.settings] for array in self.measured.curves)
            yield shard, Measured(columns, curves)
