"""How much of the machine this process may use."""

import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import psutil

_OWN_GROUPS, _GROUPS = Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")
_MEMORY_FILES = {
    "": ("memory.max", "memory.current", "inactive_file"),
    "memory": ("memory.limit_in_bytes", "memory.usage_in_bytes", "total_inactive_file"),
}
"""The limit, the use and the cache that can be dropped, in versions 2 and 1 of Linux's control groups."""


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def free_memory() -> int:
    """In bytes: the least that the machine, `ulimit -v` and a container or a cluster's job leave."""
    free = [psutil.virtual_memory().available, *_free_in_control_groups()]
    if hasattr(psutil, "RLIMIT_AS"):
        process = psutil.Process()
        limit, _ = process.rlimit(psutil.RLIMIT_AS)
        if limit != psutil.RLIM_INFINITY:
            free.append(limit - process.memory_info().vms)
    return max(min(free), 0)


def _free_in_control_groups() -> Iterator[int]:
    for line in _OWN_GROUPS.read_text().splitlines() if _OWN_GROUPS.exists() else ():
        _, controller, path = line.split(":", 2)
        for group in (Path(path), *Path(path).parents) if controller in _MEMORY_FILES else ():
            folder, (limit, used, cache) = (
                _GROUPS / controller / group.relative_to("/"),
                _MEMORY_FILES[controller],
            )
            with suppress(
                OSError, ValueError, KeyError
            ):  # it is hidden from a container, or its limit is "max"
                counts = dict(map(str.split, (folder / "memory.stat").read_text().splitlines()))
                yield (
                    int((folder / limit).read_text()) - int((folder / used).read_text()) + int(counts[cache])
                )
