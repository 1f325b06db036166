"""Running a batch through the compiled loop, on several threads."""

import threading
import time
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import contextmanager

from tdlab.errors import check_count
from tdlab.jit.pointers import Pointer
from tdlab.kernels.loop import LANES, specialised_loop
from tdlab.kernels.state import RUN
from tdlab.kernels.table import n_active
from tdlab.learning.engine.alias_tables import world_of
from tdlab.learning.engine.batch import Batch, aligned_zeros
from tdlab.problems.simulators.simulator import Simulator
from tdlab.support.resource_limits import usable_cores

LONGEST_CALL = 0.08
"""Seconds. A thread comes back to Python at least this often, to see whether it should stop."""
MOST_SHARED = 4096
"""Runs in one share. Each call looks through its share for the runs that are still going."""


def threads_or_all(threads: int | None) -> int:
    return usable_cores() if threads is None else check_count("threads", threads, high=4096)


@contextmanager
def compiled_runner(batch: Batch, threads: int, tick: Callable[[], None]) -> Iterator[Callable[[], None]]:
    """Gives a function that takes every run to its next stop, calling `tick` now and then.

    Whatever interrupts it, the threads have stopped between two steps by the time the block is left.
    """
    variant, world = world_of(batch)
    runs = len(batch.records)
    threads = min(threads, runs)
    stores = [
        (Pointer(aligned_zeros(LANES * RUN.itemsize // 8).view(RUN)), batch.store(LANES))
        for _ in range(threads)
    ]
    loop = specialised_loop(variant).bind(Pointer(batch.records), runs, *stores[0], world, 1)
    shares = deque[tuple[Pointer, int]]()
    stopping = threading.Event()

    def work(thread: int) -> None:
        rounds = max(1, 2**19 // (variant.actions * n_active(variant) + batch.longest_n))
        while not stopping.is_set():
            try:
                share = shares.popleft()
            except IndexError:
                return
            done = False
            while not done and not stopping.is_set():
                began = time.perf_counter()
                done = loop(*share, *stores[thread], world, rounds)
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

    def check() -> None:
        if isinstance(batch.problem, Simulator):
            batch.problem.check(batch.simulation)

    with ThreadPoolExecutor(threads) as pool:
        try:
            yield advance
        finally:
            stopping.set()


def _shares(runs: int, threads: int) -> Iterator[slice]:
    """Large shares first and then smaller ones, so that lanes stay full and threads finish together."""
    first = 0
    while (size := min((runs - first) // (2 * threads), MOST_SHARED) // LANES * LANES) > 0:
        yield slice(first, first + size)
        first += size
    left = runs - first
    count = min(left, threads * -(-left // (threads * LANES)))
    for share in range(count):
        yield slice(first + left * share // count, first + left * (share + 1) // count)
