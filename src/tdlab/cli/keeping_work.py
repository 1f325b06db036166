"""Not losing work: to a name that was taken while it ran, or to the signal that ends a cluster's job."""

import itertools
import signal
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import typer

from tdlab.cli.messages import silence, tell
from tdlab.errors import InputError
from tdlab.support.files import check_writable, write_text

_ENDINGS = [getattr(signal, name) for name in ("SIGTERM", "SIGHUP") if hasattr(signal, name)]
_REPEAT_SECONDS = 2
"""A shell and a terminal may both send the same signal, and the second must not break off the stopping."""


class MovedError(InputError):
    """The work is safe in `path`. The command still fails, since a script would read the wrong file."""

    def __init__(self, wanted: Path, path: Path) -> None:
        super().__init__(f"{wanted} does not hold this work; use {path}.")
        self.path = path


def keep(path: Path, write: Callable[[Path, bool], object], overwrite: bool, done: str = "Wrote") -> None:
    """Call `write(path, overwrite)` for finished work, under a new name if that one is of no use now."""
    target = path
    with _handling([signal.SIGINT, *_ENDINGS], signal.SIG_IGN):
        while True:
            try:
                write(target, overwrite and target == path)
                break
            except InputError:
                other = unused(path if _is_free(unused(path)) else Path(path.name))
                if _is_free(target, overwrite and target == path) or not _is_free(other):
                    raise  # the fault is not the name's, or there is nowhere else
                target = other
    tell(f"{done} {target}" + ("" if target == path else f", as {path} was taken or lost its folder"))
    if target != path:
        raise MovedError(path, target)


def write_table(table: Callable[[], Any], path: Path, overwrite: bool) -> None:
    from tdlab.support.csv_writer import as_csv

    keep(path, lambda path, overwrite: write_text(path, as_csv(table()), overwrite), overwrite)


def unused(path: Path) -> Path:
    numbered = (path.with_stem(f"{path.stem}-{number}") for number in itertools.count(2))
    return next(name for name in itertools.chain([path], numbered) if not name.exists())


@contextmanager
def ending_like_ctrl_c() -> Iterator[None]:
    """SIGTERM and SIGHUP raise KeyboardInterrupt. On leaving, the status is 128 + the signal."""
    last, came = signal.SIGINT, -float("inf")
    terminals = [stream for stream in (sys.stdout, sys.stderr) if stream.isatty()]

    def interrupt(number: int, _: object) -> None:
        nonlocal last, came
        if number != signal.SIGTERM:  # the terminal is gone, and writing to it would fail
            for stream in terminals:
                silence(stream)
        if time.monotonic() - came > _REPEAT_SECONDS:
            last, came = signal.Signals(number), time.monotonic()
            raise KeyboardInterrupt

    try:
        # One that is ignored, as under nohup, stays so.
        with _handling([end for end in _ENDINGS if signal.getsignal(end) != signal.SIG_IGN], interrupt):
            yield
    except KeyboardInterrupt:
        raise typer.Exit(128 + last) from None


@contextmanager
def _handling(numbers: list[signal.Signals], handler: Any) -> Iterator[None]:
    before = {number: signal.signal(number, handler) for number in numbers}
    try:
        yield
    finally:
        for number, earlier in before.items():
            signal.signal(number, earlier)


def _is_free(path: Path, overwrite: bool = False) -> bool:
    try:
        return bool(check_writable(path, overwrite))
    except InputError:
        return False
