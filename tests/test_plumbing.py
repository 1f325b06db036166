"""The public names, and the small modules that every part uses."""

import errno
import os
import subprocess
import sys

import numpy as np
import psutil
import pytest

from tdlab.errors import InputError, check_flag, check_number
from tdlab.support import resource_limits
from tdlab.support.arrays import check_fits
from tdlab.support.files import check_writable, write_atomically
from tdlab.support.labels import Numbering


def test_every_public_name_loads_in_a_new_process():
    subprocess.run([sys.executable, "-c", "from tdlab import bellman; from tdlab import *"], check=True)


def test_a_huge_range_of_labels_is_never_searched():
    number = Numbering("state", range(-1, 10**15))
    assert [number(label) for label in (3, np.int8(3), 3.0, "3", "-1", 1e14)] == [4, 4, 4, 4, 0, 10**14 + 1]
    for label in (-2, 0.5, np.nan, np.inf, "03", "three", None, (3,)):
        with pytest.raises(InputError, match="there is no state"):
            number(label)


@pytest.mark.parametrize("value", ["false", 2, None, np.ones(2, bool)], ids=repr)
def test_a_flag_is_true_or_false(value):
    with pytest.raises(InputError, match="give True or False"):
        check_flag("double", value)


def test_an_integer_beyond_the_floats_is_refused():
    with pytest.raises(InputError, match="give a finite number"):
        check_number("reward", 10**400)


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="there are no named pipes here")
def test_what_cannot_be_written_is_refused_before_the_work(tmp_path, monkeypatch):
    os.mkfifo(tmp_path / "pipe")
    with pytest.raises(InputError, match="is a pipe or device"):
        check_writable(tmp_path / "pipe", overwrite=True)
    with pytest.raises(InputError, match="cannot be written"):
        check_writable(tmp_path / ("x" * 300), overwrite=False)
    monkeypatch.setattr(os, "access", lambda *_: False)  # no folder is read-only to the superuser
    with pytest.raises(InputError, match="read-only"):
        check_writable(tmp_path / "new", overwrite=False)


def test_a_full_disk_leaves_the_earlier_file_and_nothing_else(tmp_path, monkeypatch):
    def full(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    (path := tmp_path / "kept").write_text("earlier")
    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(InputError, match="No space left"), write_atomically(path, overwrite=True) as file:
        file.write(b"later")
    assert [file.read_text() for file in tmp_path.iterdir()] == ["earlier"]


@pytest.mark.skipif(sys.platform != "linux", reason="the limit is read only on Linux")
def test_a_limit_on_the_process_counts_as_well_as_the_free_memory(monkeypatch):
    used = psutil.Process().memory_info().vms
    monkeypatch.setattr(psutil.Process, "rlimit", lambda *_: (used + 10**8, psutil.RLIM_INFINITY))
    with pytest.raises(InputError, match=r"would need 0\.3 GB, and 0\.1 GB is free"):
        check_fits("the job", 3e8, "use less")


@pytest.mark.parametrize(
    ("own", "folder", "names"),
    [
        ("0::/job/step", "job", ("memory.max", "memory.current", "inactive_file")),
        (
            "4:memory:/hidden",
            "memory",
            ("memory.limit_in_bytes", "memory.usage_in_bytes", "total_inactive_file"),
        ),
    ],
    ids=["version 2, a limit on the parent", "version 1, seen from inside"],
)
def test_a_container_s_memory_limit_counts(tmp_path, monkeypatch, own, folder, names):
    limit, used, cache = names
    for group, most in ((tmp_path / folder, "300000000"), (tmp_path / folder / "step", "max")):
        group.mkdir()
        (group / limit).write_text(f"{most}\n")
        (group / used).write_text("200000000\n")
        (group / "memory.stat").write_text(
            f"anon 5\n{cache} 60000000\n{cache.replace('inactive', 'active')} 40000000\n"
        )
    (tmp_path / "own").write_text(f"1:cpu:/\n{own}\n")
    monkeypatch.setattr("tdlab.support.resource_limits._OWN_GROUPS", tmp_path / "own")
    monkeypatch.setattr("tdlab.support.resource_limits._GROUPS", tmp_path)
    check_fits("the job", 1.9e8, "use less")
    with pytest.raises(InputError, match=r"0\.2 GB is free"):
        check_fits("the job", 2.1e8, "use less")


@pytest.mark.parametrize(
    ("own", "files", "cores"),
    [
        ("0::/job", {"cpu.max": "250000 100000", "job/cpu.max": "max 100000"}, 3),
        ("3:cpu,cpuacct:/hidden", {"cpu/cpu.cfs_quota_us": "50000", "cpu/cpu.cfs_period_us": "100000"}, 1),
        ("3:cpu,cpuacct:/", {"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100000"}, 64),
    ],
)
def test_a_container_s_cpu_quota_counts(tmp_path, monkeypatch, own, files, cores):
    for name, text in (files | {"own": own}).items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(f"{text}\n")
    monkeypatch.setattr(resource_limits, "_OWN_GROUPS", tmp_path / "own")
    monkeypatch.setattr(resource_limits, "_GROUPS", tmp_path)
    monkeypatch.setattr("os.sched_getaffinity", lambda _: range(64), raising=False)
    assert resource_limits.usable_cores() == cores


def test_what_has_no_hash_is_no_label():
    with pytest.raises(InputError, match=r"there is no state \{3\}"):
        Numbering("state", ("a", "b"))({3})
