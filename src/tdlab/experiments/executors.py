"""Handing pieces to threads, or to any `concurrent.futures.Executor`."""

import functools
import itertools
import pickle
import threading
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
from typing import NamedTuple

from tdlab.errors import InputError
from tdlab.experiments.run_shard import Measured, measure_piece
from tdlab.experiments.shards import Conditions, Shard
from tdlab.learning.engine.compiled_runner import compiled_runner
from tdlab.problems.live_environment import Live

CONNECT_SECONDS = 10
_MOST_SENT, _MOST_BYTES_SENT = 4_096, 500_000_000


class _StoppedError(Exception):
    """Ends a piece whose result nobody waits for any more."""


class Job(NamedTuple):
    """The pieces to run, by number. Its two functions are called only from the thread that runs the job."""

    conditions: Conditions
    pieces: Mapping[int, Shard]
    first_run: int
    deliver: Callable[[int, Measured], None]
    """Takes a piece's number and what it measured."""
    report: Callable[[dict[int, float]], None]
    """Takes the share done of each piece that is under way."""


def run_job(job: Job, threads: int, executor: Executor | None) -> None:
    """Deliver each piece as it finishes."""
    if not job.pieces:
        return
    live = isinstance(job.conditions.problem, Live)
    if not live:
        _compile_here(job)
    if executor is not None and not isinstance(executor, ThreadPoolExecutor):
        _run_elsewhere(job, executor)
    elif live:
        # Stepping an environment holds the GIL, and the user's one object cannot serve two runs at once.
        for number in job.pieces:
            _run_here(job, number)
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
        except (KilledWorker, CancelledError) as error:
            raise InputError(
                f"the cluster at {address!r} gave up on a piece of work ({error}); see its logs. "
                "With an output path, finished work is kept."
            ) from error


def _compile_here(job: Job) -> None:
    """In this thread Ctrl-C can stop the compiler, and workers on this machine then find the code ready."""
    for agent in {piece.variant: piece.agents[0] for piece in job.pieces.values()}.values():
        with compiled_runner(job.conditions.batch([agent], range(1)), 1, lambda: None):
            pass


def _run_here(job: Job, number: int) -> None:
    def note(share: float) -> None:
        job.report({number: share})

    job.deliver(number, measure_piece(job.conditions, job.pieces[number], job.first_run, 1, note))


def _run_on_threads(job: Job, threads: int, executor: Executor | None) -> None:
    workers = min(threads, len(job.pieces))
    threads_each, window = (1, 256) if executor else (threads // workers, 4 * workers)
    stopping, shares = threading.Event(), dict[int, float]()

    def work(number: int) -> Measured:
        def note(share: float) -> None:
            if stopping.is_set():
                raise _StoppedError
            shares[number] = share

        try:
            note(0.0)
            return measure_piece(job.conditions, job.pieces[number], job.first_run, threads_each, note)
        finally:
            shares.pop(number, None)

    with nullcontext(executor) if executor else ThreadPoolExecutor(workers) as pool:
        try:
            _gather(job, lambda number: pool.submit(work, number), window, shares)
        finally:
            stopping.set()


def _run_elsewhere(job: Job, executor: Executor) -> None:
    packed = _pack(job.conditions)

    def send(number: int) -> Future[Measured]:
        return executor.submit(_measure_elsewhere, packed, job.pieces[number], job.first_run)

    _gather(job, send, min(max(_MOST_BYTES_SENT // len(packed), 8), _MOST_SENT), {})


def _gather(job: Job, send: Callable[[int], Future[Measured]], window: int, shares: dict[int, float]) -> None:
    """Keep up to `window` pieces with the executor."""
    numbers = iter(job.pieces)
    sent: dict[Future[Measured], int] = {}
    try:
        while True:
            for number in itertools.islice(numbers, window - len(sent)):
                sent[send(number)] = number
            if not sent:
                return
            for future in wait(sent, timeout=0.1, return_when=FIRST_COMPLETED).done:
                job.deliver(sent.pop(future), future.result())
            job.report(shares.copy())
    except BrokenExecutor as error:
        raise InputError(
            "a worker of the executor died. Check its memory, and that a script which starts processes calls "
            "compare under `if __name__ == '__main__':`. With an output path, finished work is kept."
        ) from error
    finally:
        for future in sent:
            future.cancel()


def _pack(conditions: Conditions) -> bytes:
    """By value, so that an environment defined in a script or a notebook reaches the workers."""
    import cloudpickle

    try:
        packed: bytes = cloudpickle.dumps(conditions)
    except (pickle.PicklingError, TypeError, ValueError, AttributeError) as error:
        raise InputError(
            f"{conditions.problem.name} cannot be sent to other processes ({error}); give a function that "
            "makes the environment, or leave out the executor."
        ) from error
    return packed


def _measure_elsewhere(packed: bytes, piece: Shard, first_run: int) -> Measured:
    conditions = _unpacked(packed)
    if isinstance(conditions.problem, Live) and conditions.problem.shared:
        conditions = pickle.loads(packed)  # a worker may have several threads
    return measure_piece(conditions, piece, first_run)


@functools.lru_cache(maxsize=1)
def _unpacked(packed: bytes) -> Conditions:
    """Kept from piece to piece, and with it all that is remembered about a model."""
    conditions: Conditions = pickle.loads(packed)
    return conditions
