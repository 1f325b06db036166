"""How much of the machine this process may use."""

import math
import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import psutil

_OWN_GROUPS, _GROUPS = Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")
_UNLIMITED = (OSError, ValueError, KeyError)
"""A group is hidden from a container, lacks the controller, or has "max" for its limit."""


def usable_cores() -> int:
    """The fewer of the cores that this process may run on and a container's quota, rounded up."""
    cores = [len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1]
    for folder, version in _control_groups("cpu"):
        with suppress(*_UNLIMITED):
            files = ["cpu.max"] if version == 2 else ["cpu.cfs_quota_us", "cpu.cfs_period_us"]
            quota, period = map(int, " ".join((folder / name).read_text() for name in files).split())
            cores += [math.ceil(quota / period)] if quota > 0 else []
    return min(cores)


def free_memory() -> int:
    """In bytes: the least that the machine, `ulimit -v` and a container or a cluster's job leave."""
    free = [psutil.virtual_memory().available]
    for folder, version in _control_groups("memory"):
        with suppress(*_UNLIMITED):
            files = ("max", "current") if version == 2 else ("limit_in_bytes", "usage_in_bytes")
            limit, used = (int((folder / f"memory.{name}").read_text()) for name in files)
            counts = dict(map(str.split, (folder / "memory.stat").read_text().splitlines()))
            prefix = "" if version == 2 else "total_"
            file_cache = sum(int(counts[f"{prefix}{kind}_file"]) for kind in ("active", "inactive"))
            free.append(limit - used + file_cache)
    if hasattr(psutil, "RLIMIT_AS"):
        process = psutil.Process()
        limit, _ = process.rlimit(psutil.RLIMIT_AS)
        if limit != psutil.RLIM_INFINITY:
            free.append(limit - process.memory_info().vms)
    return max(min(free), 0)


def _control_groups(controller: str) -> Iterator[tuple[Path, int]]:
    """The folder of each of Linux's control groups that this process lies in, and its version."""
    for line in _OWN_GROUPS.read_text().splitlines() if _OWN_GROUPS.exists() else ():
        _, controllers, path = line.split(":", 2)
        if not controllers or controller in controllers.split(","):
            root = _GROUPS / controller if controllers else _GROUPS
            for group in (Path(path), *Path(path).parents):
                yield root / group.relative_to("/"), 1 if controllers else 2
