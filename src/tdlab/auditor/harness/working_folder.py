"""The empty folder that each run has, which mirrors the one that the code came from.

A file that the code reads is copied in, so the original stays as it is. A folder that it writes to is made.
"""

import os
import shutil
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

LEVELS = 3
"""How far above its own folder code may reach for files and modules."""

_mirrors: list[tuple[Path, Path]] = []  # the original and the mirror, while a run lasts


@contextmanager
def working_folder(home: Path | None) -> Iterator[None]:
    """Work in a mirror of the folder `home`."""
    _listen()
    before = Path.cwd()
    with TemporaryDirectory(ignore_cleanup_errors=True) as name:
        mirror = Path(name).resolve()
        home = home or mirror
        original = [home, *home.parents][: LEVELS + 1][-1]
        (here := mirror / home.relative_to(original)).mkdir(parents=True, exist_ok=True)
        os.chdir(here)
        _mirrors.append((original, mirror))
        try:
            yield
        finally:
            _mirrors.pop()
            os.chdir(before)


def mirrored(path: str | Path) -> str:
    """Where the code is told that one of its files is."""
    original, mirror = _mirrors[-1]
    path = Path(path).resolve()
    return str(mirror / path.relative_to(original) if path.is_relative_to(original) else Path(path.name))


@cache
def _listen() -> None:
    sys.addaudithook(_on_event)


def _on_event(event: str, arguments: tuple[Any, ...]) -> None:
    is_file_event = event in ("open", "os.mkdir", "os.chdir") and isinstance(arguments[0], str | Path)
    if not (_mirrors and is_file_event):
        return
    original, mirror = _mirrors[-1]
    wanted = Path(os.path.normpath(Path.cwd() / arguments[0]))
    if wanted.is_relative_to(mirror) and not wanted.exists():
        source = original / wanted.relative_to(mirror)
        reads = event == "open" and not arguments[2] & os.O_CREAT
        if source.is_file() or not reads:
            (wanted if event == "os.chdir" else wanted.parent).mkdir(parents=True, exist_ok=True)
        if source.is_file() and reads:
            shutil.copyfile(source, wanted)
