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
    results = _Results(conditions, len(agents), runs)
    resources.finished.append(results.shards())
    shards, folder = cut_into_shards(conditions, agents, runs), resources.folder
    if folder and not folder.claimed:  # only now is it known that the experiment can be run
        folder.claim(conditions, agents, runs)
    missing = {}
    for number, shard in enumerate(shards):
        saved = folder and folder.load(shard, results.shapes, len(conditions.point_ends))
        if saved:
            results.add(shard, saved)
        else:
            missing[number] = shard

    def deliver(number: int, measured: Measured) -> None:
        if folder:
            folder.save(shards[number], measured)
        results.add(shards[number], measured)

    def report(shares: dict[int, float]) -> None:
        if resources.progress:
            begun = sum(share * shards[number].size for number, share in shares.items())
            resources.progress((results.runs_added + begun) / (len(agents) * len(runs)))

    run_job(Job(conditions, missing, runs.start, deliver, report), resources.threads, resources.executor)
    return results.measured


class _Results:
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
        self._runs = runs
        self._added: list[tuple[Shard, Moments | None]] = []
        self._joined_up_to: dict[int, int] = {}
        self._waiting: dict[tuple[int, int], tuple[int, Moments]] = {}

    def add(self, shard: Shard, part: Measured) -> None:
        runs = self._places(shard)
        for name, column in self.measured.columns.items():
            column[shard.settings, runs] = part.columns[name]
        self.runs_added += shard.size
        self._added.append((shard, None if shard.runs == self._runs else part.curves))

        leader, curves = shard.settings[0], self.measured.curves
        self._waiting[leader, runs.start] = runs.stop, part.curves
        while (leader, turn := self._joined_up_to.get(leader, 0)) in self._waiting:
            self._joined_up_to[leader], moments = self._waiting.pop((leader, turn))
            if turn:
                moments = Moments._make(array[shard.settings] for array in curves).joined(moments)
            for array, values in zip(curves, moments, strict=True):
                array[shard.settings] = values

    def shards(self) -> Iterator[tuple[Shard, Measured]]:
        """Those added so far, cut out again, since holding them as well would double the memory."""
        for shard, own_curves in self._added:
            runs = self._places(shard)
            columns = {name: column[shard.settings, runs] for name, column in self.measured.columns.items()}
            curves = own_curves or Moments._make(array[shard.settings] for array in self.measured.curves)
            yield shard, Measured(columns, curves)

    def _places(self, shard: Shard) -> slice:
        return slice(shard.runs.start - self._runs.start, shard.runs.stop - self._runs.start)
