"""Taking a batch through its checkpoints to the end of its budget."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from tdlab.errors import check_count
from tdlab.learning.engine.batch import Batch
from tdlab.learning.engine.batch_state import state_arrays
from tdlab.learning.engine.compiled_runner import compiled_runner
from tdlab.learning.engine.live_runner import live_runner
from tdlab.learning.engine.stepper import Stepper
from tdlab.problems.live_environment import Live, Sampled
from tdlab.support.arrays import Floats, Ints, check_fits
from tdlab.support.forking import Work, share_out

Progress = Callable[[float], None]
"""Called now and then with the share of the work that is done."""


@dataclass(frozen=True, eq=False)
class Checkpoints:
    """Copies of Q at set times, in the budget's unit."""

    times: Ints
    values: Floats
    """(runs, times, rows, actions); NaN where a run has not got that far."""

    @classmethod
    def planned(cls, batch: Batch, wanted: int | Sequence[int] | None) -> Self:
        times = checkpoint_times(batch.budget.size, wanted)
        shape = len(batch.records), len(times), *batch.ever_legal.shape
        check_fits(
            f"{len(times):,} checkpoints of each run", 8.0 * np.prod(shape, dtype=float), "ask for fewer"
        )
        return cls(np.array(times, np.int64), np.full(shape, np.nan))


def checkpoint_times(size: int, wanted: int | Sequence[int] | None) -> list[int]:
    """`wanted` is how many to spread evenly over a budget of that size, or the times themselves."""
    if wanted is None or np.ndim(wanted) == 0:
        count = min(check_count("checkpoints", wanted or 0, 0, 10**6), size)
        return [size * (index + 1) // count for index in range(count)]
    return sorted({check_count("a checkpoint", time, 0, size) for time in np.ravel(wanted).tolist()})


def run_batch(
    batch: Batch, threads: int, checkpoints: Checkpoints | None = None, progress: Progress | None = None
) -> None:
    """Use up what is left of the budget. If this is interrupted, calling it again carries on."""

    def shares() -> Floats:
        return np.where(batch.records["diverged"], 1, batch.spent / batch.budget.size)

    def report(under_way: dict[int, float]) -> None:
        if progress:
            done = shares()
            done[list(under_way)] = list(under_way.values())
            progress(float(done.mean()))

    problem, count = batch.problem, len(batch.records)
    if type(problem) is Sampled:
        raise problem.lacks_code()
    if not isinstance(problem, Live):
        with compiled_runner(batch, threads, lambda: report({})) as advance:
            _finish(batch, slice(0, count), advance, checkpoints, lambda: report({}))
        return

    arrays = [batch.records, batch.live, *state_arrays(batch).values()]
    arrays += [checkpoints.values] if checkpoints else []

    def state_of(index: int) -> list[Any]:
        return [array[index : index + 1] for array in arrays]

    def play(index: int, note: Progress) -> list[Any]:
        def tick() -> None:
            note(float(shares()[index]))

        with live_runner(batch, problem, index, tick) as advance:
            _finish(batch, slice(index, index + 1), advance, checkpoints, tick)
        return state_of(index)

    def receive(index: int, state: list[Any]) -> None:
        for ours, theirs in zip(state_of(index), state, strict=True):
            ours[...] = theirs

    Stepper(batch, 0)  # compiles once, for all the processes
    processes = threads if problem.forks and batch.agents[0].compiled else 1
    share_out(Work(play, receive, report, state_of), range(count), processes)


def _finish(
    batch: Batch,
    runs: slice,
    advance: Callable[[], None],
    checkpoints: Checkpoints | None,
    tick: Callable[[], None],
) -> None:
    for index, time in enumerate(checkpoints.times if checkpoints else ()):
        assert checkpoints
        batch.stop_at(time, runs)
        advance()
        there = batch.spent[runs] == time
        if batch.budget.episodes:  # a resumed run may be part of the way through the next episode
            there &= batch.records["steps"][runs] == batch.records["episode_began"][runs]
        arrived = runs.start + np.flatnonzero(there)
        checkpoints.values[arrived, index] = batch.values(arrived)
        tick()
    batch.stop_at(batch.budget.size, runs)
    advance()
