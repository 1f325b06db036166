"""The disk cache: it serves a second start, and never stale or swapped code."""

import os
import subprocess
import sys

import pytest

import tdlab

ENTRY = """
from tdlab.jit.compiler import Kernel
from inner.callee import scaled

@Kernel
def entry(x):
    return scaled(x)
"""
CALLEE = """
from tdlab.jit.compiler import inline

@inline
def scaled(x):
    return x * {factor}
"""
COUNTING = """
from numba.core import event
with event.install_recorder("numba:compile") as compilations:
    {work}
print(len(compilations.buffer))
"""


def start(work, folder, **environment):
    environment = os.environ | {"PYTHONDONTWRITEBYTECODE": "1"} | environment
    command = [sys.executable, "-c", COUNTING.format(work=work)]
    return subprocess.Popen(command, cwd=folder, env=environment, stdout=subprocess.PIPE, text=True)


def output(process):
    words = process.communicate(timeout=300)[0].split()
    assert process.returncode == 0
    return words


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.delenv("NUMBA_CACHE_DIR", raising=False)
    (tmp_path / "entry.py").write_text(ENTRY)
    (tmp_path / "inner").mkdir()
    (tmp_path / "inner" / "callee.py").write_text(CALLEE.format(factor=2))
    return tmp_path


def call(argument, folder, before="pass"):
    return start(f"{before}; from entry import entry; print(entry({argument}))", folder)


def test_two_first_starts_at_once_and_an_edit_to_a_callee(folder):
    first = [call(argument, folder) for argument in (3, 3.5)]
    assert [output(process)[0] for process in first] == ["6", "7.0"]
    second = [call(argument, folder) for argument in (3, 3.5)]
    assert [output(process) for process in second] == [["6", "0"], ["7.0", "0"]]
    (folder / "inner" / "callee.py").write_text(CALLEE.format(factor=5))
    assert output(call(3, folder))[0] == "15"


def test_without_a_writable_folder_it_compiles_uncached(folder):
    (folder / "__pycache__").touch()  # a file in the way stops root too
    blocked = str(folder / "__pycache__" / "cache")
    work = "from entry import entry; print(entry(3))"
    assert (
        output(start(work, folder, XDG_CACHE_HOME=blocked, HOME=blocked, NUMBA_CACHE_DIR=blocked))[0] == "6"
    )


def test_a_cache_that_cannot_be_written_does_no_harm(folder):
    full = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (10, 10))"
    assert output(call(3, folder, full))[0] == "6"
    assert output(call(3, folder))[0] == "6"


@pytest.mark.parametrize("ending", ["nbi", "nbc"])
def test_a_damaged_cache_is_made_anew(folder, ending):
    output(call(3, folder))
    [file] = folder.glob(f"__pycache__/*.{ending}")
    file.write_bytes(file.read_bytes()[:40])
    assert output(call(3, folder))[0] == "6"
    assert output(call(3, folder)) == ["6", "0"]


def test_a_second_start_compiles_nothing(tmp_path):
    tdlab.train("cliff-walking", steps=10, seed=0).scores()
    work = "import tdlab; tdlab.train('cliff-walking', steps=10, seed=0).scores()"
    assert output(start(work, tmp_path)) == ["0"]


def test_the_generators_methods_hide_no_field_of_another_named_tuple():
    import collections

    import numba

    import tdlab.jit.user_rng  # noqa: F401

    parameters = collections.namedtuple("parameters", "gamma normal")
    assert numba.njit(lambda given: given.gamma * given.normal)(parameters(0.5, 4)) == 2
