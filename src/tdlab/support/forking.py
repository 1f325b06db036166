"""Sharing out work that holds the GIL between this process and forks of it.

A fork starts at once and has the very code and data that this process has, so its results are the same.
"""

import os
import pickle
import signal
import sys
import time
import warnings
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from multiprocessing.connection import Connection, Pipe, wait
from typing import Any, NamedTuple, NoReturn

from tdlab.errors import InputError

_UNSAFE = ("jax", "torch", "tensorflow")
"""Their thread pools hang in a fork."""
_REPORT_SECONDS, _STOP_SECONDS = 0.1, 5.0


class Work(NamedTuple):
    do: Callable[[int, Callable[[float], None]], Any]
    """Does an item, calling the function now and then with the share that is done. Gives its result."""
    receive: Callable[[int, Any], None]
    """Takes an item's result, in this process."""
    report: Callable[[dict[int, float]], None]
    """Takes the share done of each item that is under way, in this process."""
    salvage: Callable[[int], Any] | None = None
    """Gives the result so far of an item that was stopped."""


def share_out(work: Work, items: Sequence[int], processes: int) -> None:
    """Do the items on up to that many processes, of which this is one. Only Linux forks safely."""
    can_fork = sys.platform == "linux" and not any(name in sys.modules for name in _UNSAFE)
    count = max(min(processes, len(items)), 1) if can_fork else 1
    forks = _Forks(work)
    try:
        own = list(items[::count])
        for number in range(1, count):
            if not forks.start(items[number::count]):
                own += items[number::count]
        for item in own:
            work.receive(item, work.do(item, partial(forks.note, item)))
            forks.shares.pop(item, None)
        while forks.running:
            forks.collect(_REPORT_SECONDS)
            work.report(forks.shares)
    finally:
        forks.stop()


class _Forks:
    def __init__(self, work: Work) -> None:
        self._work = work
        self.running: dict[Any, int] = {}
        self.shares: dict[int, float] = {}

    def start(self, items: Sequence[int]) -> bool:
        """False if the system has no room for another process."""
        for stream in filter(None, (sys.__stdout__, sys.__stderr__)):
            stream.flush()
        # Until the fork has handlers of its own, a signal would unwind it through the caller's code.
        blocked = signal.pthread_sigmask(signal.SIG_BLOCK, _stop_signals())
        try:
            reader, writer = Pipe(duplex=False)
            with warnings.catch_warnings(action="ignore"):  # of a progress bar's thread
                pid = os.fork()
            if pid == 0:
                _serve(self._work, items, writer, [reader, *self.running])
            writer.close()
            self.running[reader] = pid
        except OSError:
            return False
        finally:
            signal.pthread_sigmask(signal.SIG_SETMASK, blocked)
        return True

    def note(self, item: int, share: float) -> None:
        self.shares[item] = share
        self.collect(0)
        self._work.report(self.shares)

    def collect(self, seconds: float) -> None:
        while self.running and (ready := wait(list(self.running), seconds)):
            self._take(ready[0])
            seconds = 0

    def stop(self) -> None:
        """Have each fork hand over what it has done, and end it."""
        deadline = time.monotonic() + _STOP_SECONDS
        try:
            for pid in self.running.values():
                with suppress(ProcessLookupError):
                    os.kill(pid, signal.SIGINT)
            while self.running and time.monotonic() < deadline:
                with suppress(_ForkStopped, InputError):
                    self.collect(_REPORT_SECONDS)
        finally:
            for connection in list(self.running):
                os.kill(self.running[connection], signal.SIGKILL)
                self._reap(connection)

    def _take(self, connection: Any) -> None:
        try:
            kind, item, value = connection.recv()
        except (EOFError, OSError):
            self._reap(connection)
            raise InputError(
                "a process of tdlab's died, perhaps for lack of memory; give threads=1."
            ) from None
        if kind == "share":
            self.shares[item] = value
        elif kind == "result":
            self.shares.pop(item, None)
            self._work.receive(item, value)
        else:
            self._reap(connection)
            if value is not None:
                raise value

    def _reap(self, connection: Any) -> None:
        with suppress(ChildProcessError):  # the program may reap its children itself
            os.waitpid(self.running.pop(connection), 0)
        connection.close()


class _ForkStopped(KeyboardInterrupt):
    pass


def _stop_signals() -> tuple[int, ...]:
    return signal.SIGINT, signal.SIGTERM, signal.SIGHUP


def _serve(work: Work, items: Sequence[int], connection: Connection, inherited: list[Any]) -> NoReturn:
    parent, next_report, item = os.getppid(), 0.0, None
    sender = ThreadPoolExecutor(1)  # so that the work goes on while the parent is too busy to read

    def send(*message: Any) -> None:
        sender.submit(connection.send_bytes, pickle.dumps(message))

    def on_stop(handler: Any) -> None:
        for number in _stop_signals():
            signal.signal(number, handler)

    def stop(*_: Any) -> NoReturn:
        on_stop(signal.SIG_IGN)
        raise _ForkStopped

    def note(share: float) -> None:
        nonlocal next_report
        if os.getppid() != parent:
            os._exit(1)
        if time.monotonic() > next_report:
            next_report = time.monotonic() + _REPORT_SECONDS
            send("share", item, share)

    try:
        ending: BaseException | None = None
        try:
            for other in inherited:
                other.close()
            on_stop(stop)
            signal.pthread_sigmask(signal.SIG_UNBLOCK, _stop_signals())
            # A progress bar's stand-ins for these hold a lock that another thread may have had.
            sys.stdout, sys.stderr = sys.__stdout__, sys.__stderr__
            sys.breakpointhook = lambda *_, **__: None
            for item in items:
                send("result", item, work.do(item, note))
            on_stop(signal.SIG_IGN)
        except BaseException as error:
            on_stop(signal.SIG_IGN)
            ending = _ForkStopped() if isinstance(error, KeyboardInterrupt) else InputError(str(error))
            if work.salvage and item is not None:
                send("result", item, work.salvage(item))
        send("end", None, ending)
        sender.shutdown()
        sys.stdout.flush()
    finally:
        os._exit(0)
