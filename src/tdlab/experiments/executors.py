"""Handing shards to threads, or to any `concurrent.futures.Executor`."""

import itertools
import logging
import pickle
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import (
    FIRST_COMPLETED,
    BrokenExecutor,
    CancelledError,
    Executor,
    Future,
    ThreadPoolExecutor,
    wait,
)
from contextlib import contextmanager, nullcontext
from typing import Any, NamedTuple

from tdlab.errors import InputError
from tdlab.experiments.remote_shards import SAME_TDLAB, pack, task
from tdlab.experiments.run_shard import Measured, measure_shard
from tdlab.experiments.shards import Conditions, Shard
from tdlab.learning.engine.compiled_runner import compiled_runner
from tdlab.learning.engine.stepper import Stepper
from tdlab.problems.live_environment import Live
from tdlab.support.forking import Work, share_out

CONNECT_SECONDS, PATIENCE_SECONDS = 10, 3.0
_KEPT = "With an output path, finished work is kept."
_MAX_SENT, _MAX_BYTES_SENT = 4_096, 500_000_000


class _StoppedError(Exception):
    """Ends a shard whose result nobody waits for any more."""


class Job(NamedTuple):
    """The shards to run, by number. Its two functions are called only from the thread that runs the job."""

    conditions: Conditions
    shards: Mapping[int, Shard]
    first_run: int
    deliver: Callable[[int, Measured], None]
    """Takes a shard's number and what it measured."""
    report: Callable[[dict[int, float]], None]
    """Takes the share done of each shard that is under way."""


def run_job(job: Job, threads: int, executor: Executor | None) -> None:
    """Deliver each shard as it finishes."""
    if not job.shards:
        return
    problem = job.conditions.problem
    compiled = all(shard.agents[0].compiled for shard in job.shards.values())
    _compile_here(job)
    if executor is not None and not isinstance(executor, ThreadPoolExecutor):
        _run_elsewhere(job, executor)
    elif isinstance(problem, Live) or not compiled:
        # Plain Python holds the GIL, and the user's one object cannot serve two runs at once.
        _run_here(job, threads if compiled and isinstance(problem, Live) and problem.forks else 1)
    else:
        _run_on_threads(job, threads, executor)


@contextmanager
def dask_executor(address: str) -> Iterator[Executor]:
    """An executor on the cluster of the Dask scheduler at `address`."""
    try:
        from distributed import Client, KilledWorker
    except ImportError:
        raise InputError('a scheduler needs Dask; in a clone of tdlab, run: pip install ".[dask]"') from None
    try:
        client = Client(address, timeout=CONNECT_SECONDS, set_as_default=False)  # type: ignore[no-untyped-call]
    except (OSError, ValueError) as error:
        raise InputError(
            f"no Dask scheduler answers at {address!r} ({error}); start one with `dask scheduler`, "
            "and give the address that it prints."
        ) from error
    with client:
        try:
            yield client.get_executor(pure=False)  # type: ignore[no-untyped-call]
        except KilledWorker as error:
            raise InputError(
                f"the cluster at {address!r} gave up on some work ({error}); see its logs. {_KEPT}"
            ) from error


def _compile_here(job: Job) -> None:
    """In this thread Ctrl-C can stop the compiler, and workers on this machine then find the code ready."""
    examples = {shard.loop: shard.agents[0] for shard in job.shards.values()}
    for agent in examples.values():
        batch = job.conditions.batch([agent], range(1))
        if isinstance(batch.problem, Live):
            Stepper(batch, 0)
        else:
            with compiled_runner(batch, 1, lambda: None):
                pass


def _run_here(job: Job, processes: int) -> None:
    def measure(number: int, note: Callable[[float], None]) -> Measured:
        return measure_shard(job.conditions, job.shards[number], job.first_run, 1, note)

    share_out(Work(measure, job.deliver, job.report), list(job.shards), processes)


def _run_on_threads(job: Job, threads: int, executor: Executor | None) -> None:
    workers = min(threads, len(job.shards))
    threads_each, window = (1, 256) if executor else (threads // workers, 4 * workers)
    stopping, shares = threading.Event(), dict[int, float]()

    def work(number: int) -> Measured:
        def note(share: float) -> None:
            if stopping.is_set():
                raise _StoppedError
            shares[number] = share

        try:
            note(0.0)
            return measure_shard(job.conditions, job.shards[number], job.first_run, threads_each, note)
        finally:
            shares.pop(number, None)

    with nullcontext(executor) if executor else ThreadPoolExecutor(workers) as pool:
        try:
            _gather(job, lambda number: pool.submit(work, number), window, shares.copy)
        finally:
            stopping.set()


def _run_elsewhere(job: Job, executor: Executor) -> None:
    packed = pack(job.conditions, job.conditions.problem.name)

    def send(number: int) -> Future[Measured]:
        return executor.submit(pickle.loads, task(packed, job.shards[number], job.first_run))

    window = min(max(_MAX_BYTES_SENT // len(packed), 8), _MAX_SENT)
    try:
        _gather(job, send, window, _ClusterWatch(getattr(executor, "_client", None)).check)
    except ImportError as error:
        raise InputError(f"a worker cannot import {error.name}; {SAME_TDLAB}.") from error


class _ClusterWatch:
    """Says when a Dask cluster has no workers. They may be in a queue or yet to scale up, so we wait on."""

    def __init__(self, client: Any) -> None:
        self._client, self._next_check, self._said = client, time.monotonic() + PATIENCE_SECONDS, False

    def check(self) -> dict[int, float]:
        if self._client is not None and time.monotonic() > self._next_check:
            if self._client.status != "running":
                raise InputError(f"the connection to the Dask scheduler is lost; see its logs. {_KEPT}")
            self._next_check, idle = time.monotonic() + PATIENCE_SECONDS, not self._client.nthreads()
            if idle and not self._said:
                logging.getLogger("tdlab").warning(
                    "The Dask cluster has no workers, so tdlab is waiting for one. Start one with "
                    f"`dask worker {self._client.scheduler.address}`, or press Ctrl-C."
                )
            self._said = idle
        return {}


def _gather(
    job: Job, send: Callable[[int], Future[Measured]], window: int, shares: Callable[[], dict[int, float]]
) -> None:
    """Keep up to `window` shards with the executor."""
    numbers = iter(job.shards)
    sent: dict[Future[Measured], int] = {}
    try:
        while True:
            for number in itertools.islice(numbers, window - len(sent)):
                try:
                    sent[send(number)] = number
                except RuntimeError as error:
                    raise error if isinstance(error, BrokenExecutor) else CancelledError from error
            if not sent:
                return
            done = wait(sent, timeout=0.1, return_when=FIRST_COMPLETED).done
            # `wait` never returns a future that a pool cancelled as it shut down.
            for future in sorted(done, key=Future.cancelled) or filter(Future.cancelled, list(sent)):
                job.deliver(sent.pop(future), future.result())
            job.report(shares())
    except BrokenExecutor as error:
        raise InputError(
            "a worker of the executor died. Check its memory, and that a script which starts processes calls "
            f"compare under `if __name__ == '__main__':`. {_KEPT}"
        ) from error
    except CancelledError as error:
        raise InputError(
            f"the executor was shut down, or its work was cancelled; give one that is running. {_KEPT}"
        ) from error
    finally:
        for future in sent:
            future.cancel()
