"""Running a batch through the compiled loop, on several threads."""

import signal
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import contextmanager

from tdlab.errors import check_count
from tdlab.jit.pointers import Pointer
from tdlab.kernels.batch_loop import LANES, specialised_loop
from tdlab.kernels.run_state import RUN
from tdlab.kernels.values.features import n_active
from tdlab.learning.engine.alias_tables import environment_of, masks_of
from tdlab.learning.engine.batch import Batch
from tdlab.problems.simulators.simulator import Simulator
from tdlab.support.arrays import aligned_zeros
from tdlab.support.resource_limits import usable_cores

LONGEST_CALL = 0.08
"""Seconds. A thread comes back to Python at least this often, to see whether it should stop."""
MAX_SHARED = 4096
"""Runs in one share. Each call looks through its share for the runs that are still going."""


def threads_or_all(threads: int | None) -> int:
    return usable_cores() if threads is None else check_count("threads", threads, high=4096)


@contextmanager
def compiled_runner(batch: Batch, threads: int, tick: Callable[[], None]) -> Iterator[Callable[[], None]]:
    """Gives a function that takes every run to its next stop, calling `tick` now and then.

    Whatever interrupts it, the threads have stopped between two steps by the time the block is left.
    """
    runs = len(batch.records)
    threads, compiled = min(threads, runs), batch.agents[0].compiled
    spec, environment = environment_of(batch, runs // threads)
    own = [
        (Pointer(aligned_zeros(LANES * RUN.itemsize // 8).view(RUN)), *batch.for_kernels(LANES))
        for _ in range(threads)
    ]
    if spec.masked and isinstance(batch.problem, Simulator):
        masks = masks_of(batch)
        own = [(lanes, buffers._replace(legal=masks), method) for lanes, buffers, method in own]
    kernel = specialised_loop(spec)
    with batch.code.explaining_errors():
        loop = kernel.bind(Pointer(batch.records), runs, *own[0], environment, 1) if compiled else None
    shares = deque[tuple[Pointer, int]]()
    stopping = threading.Event()

    def work(thread: int) -> None:
        assert loop
        rounds = max(1, 2**19 // (spec.actions * n_active(spec) + batch.longest_n))
        while not stopping.is_set():
            try:
                share = shares.popleft()
            except IndexError:
                return
            done = False
            while not done and not stopping.is_set():
                began = time.perf_counter()
                done = loop(*share, *own[thread], environment, rounds)
                if not done and time.perf_counter() - began < LONGEST_CALL / 4:
                    rounds *= 4

    def advance() -> None:
        shares.extend(
            (Pointer(batch.records[part]), part.stop - part.start) for part in _shares(runs, threads)
        )
        workers = [pool.submit(work, thread) for thread in range(threads)]
        while wait(workers, timeout=0.1).not_done:
            check()
            tick()
        for worker in workers:
            worker.result()
        check()

    def advance_in_python() -> None:
        """One run after another, and in the caller's thread, where a debugger is."""
        for run in range(runs):
            done = False
            while not done:
                with _interrupt_deferred():
                    done = kernel.in_python(Pointer(batch.records[run:]), 1, *own[0], environment, 200)
                check()
                tick()

    def check() -> None:
        if isinstance(batch.problem, Simulator):
            batch.problem.check(batch.simulation)

    with ThreadPoolExecutor(threads) as pool, batch.code.explaining_errors():
        try:
            yield advance if compiled else advance_in_python
        finally:
            stopping.set()


@contextmanager
def _interrupt_deferred() -> Iterator[None]:
    """Ctrl-C waits for the end of the block, so that no step is left half done. A second does not."""
    main = threading.current_thread() is threading.main_thread()
    if not main or signal.getsignal(signal.SIGINT) is not signal.default_int_handler:
        yield
        return

    def restore(*_: object) -> object:
        return signal.signal(signal.SIGINT, signal.default_int_handler)

    signal.signal(signal.SIGINT, restore)
    try:
        yield
    finally:
        interrupted = restore() is signal.default_int_handler
    if interrupted:
        raise KeyboardInterrupt


def _shares(runs: int, threads: int) -> Iterator[slice]:
    """Large shares first and then smaller ones, so that lanes stay full and threads finish together."""
    first = 0
    while (size := min((runs - first) // (2 * threads), MAX_SHARED) // LANES * LANES) > 0:
        yield slice(first, first + size)
        first += size
    left = runs - first
    count = min(left, threads * -(-left // (threads * LANES)))
    for share in range(count):
        yield slice(first + left * share // count, first + left * (share + 1) // count)
