import shutil
import signal
import subprocess
import sys
import zipfile
from pathlib import Path

import gymnasium
import pytest

import tdlab
from tdlab.experiments import executors
from tests.experiments.cliffs import Corridor, bits, sweep

KILLED_AFTER_THREE_SHARDS = """
import itertools, os, signal, sys
from tdlab.experiments.shard_store import Folder
from tests.experiments.cliffs import sweep

save, count = Folder.save, itertools.count(1)

def save_and_die(*arguments):
    save(*arguments)
    if next(count) == 3:
        os.kill(os.getpid(), signal.SIGKILL)

Folder.save = save_and_die
sweep(output=sys.argv[1], seed=None)
"""


@pytest.fixture
def shards_run(monkeypatch):
    done, measure = [], executors.measure_shard
    monkeypatch.setattr(executors, "measure_shard", lambda *given: done.append(given[1]) or measure(*given))
    return done


def test_a_killed_sweep_does_only_what_is_missing_with_the_seed_that_it_drew(tmp_path, shards_run):
    command = [sys.executable, "-c", KILLED_AFTER_THREE_SHARDS, tmp_path]
    assert subprocess.run(command, cwd=Path(__file__).parents[2]).returncode == -signal.SIGKILL
    assert len(list(tmp_path.glob("piece-*"))) == 3
    resumed = sweep(output=tmp_path, seed=None)
    missing = len(shards_run)
    assert missing == len(list(tmp_path.glob("piece-*"))) - 3 > 0
    assert bits(sweep(output=tmp_path, seed=None)) == bits(resumed)
    assert len(shards_run) == missing
    assert bits(sweep(seed=resumed.seed)) == bits(resumed)


@pytest.mark.parametrize(
    ("changes", "named"),
    [
        ({"alpha": [0.2, 0.6]}, "settings"),
        ({"seed": 8}, "seed"),
        ({"runs": 5}, "runs"),
        ({"episodes": 99}, "episodes"),
        ({"max_steps": 50}, "max_steps"),
        ({"measure": "reward_per_step"}, "measure"),
        ({"checkpoints": 2}, "checkpoints"),
    ],
)
def test_changed_settings_are_refused_and_nothing_is_touched(tmp_path, changes, named):
    sweep(output=tmp_path, runs=4)
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    with pytest.raises(tdlab.InputError, match=f"differs from this one in: {named};"):
        sweep(output=tmp_path, **{"runs": 4} | changes)
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


@pytest.mark.parametrize(
    "problem",
    [
        lambda size: tdlab.load("cliff-walking", gamma=1 / size),
        lambda size: tdlab.load(Corridor(size), gamma=0.9),
    ],
    ids=["a model", "code under the same name"],
)
def test_a_changed_problem_is_refused(tmp_path, problem):
    options = {"alpha": 0.5, "epsilon": 0.1, "episodes": 3, "runs": 1, "output": tmp_path}
    first = tdlab.compare(problem(1), "sarsa", **options)
    assert bits(tdlab.compare(problem(1), "sarsa", **options)) == bits(first)
    with pytest.raises(tdlab.InputError, match="in: problem"):
        tdlab.compare(problem(2), "sarsa", **options)


def test_a_change_that_random_play_never_meets_is_refused(tmp_path):
    def run(pay):
        def make():
            lake = gymnasium.make("FrozenLake8x8-v1", is_slippery=False)
            return gymnasium.wrappers.TransformReward(lake, lambda reward: pay * reward)

        return tdlab.compare(make, "sarsa", alpha=0.5, epsilon=0.1, steps=50, runs=1, output=tmp_path)

    assert bits(run(1)) == bits(run(1))
    with pytest.raises(tdlab.InputError, match=r"in: problem \(TransformReward 2.func\);"):
        run(100)


@pytest.mark.parametrize("name", ["model", "live"])
def test_a_folder_of_the_first_release_resumes(tmp_path, monkeypatch, name):
    monkeypatch.setattr("tdlab.experiments.shard_store.version", lambda _: "0.2.0")
    folder = shutil.copytree(Path(__file__).parent / "format_1" / name, tmp_path / name)
    problem = "cliff-walking" if name == "model" else tdlab.load(Corridor, gamma=0.9)
    options = {"alpha": 0.5, "epsilon": 0.1, "episodes": 5, "runs": 2}
    fresh = tdlab.compare(problem, "sarsa", seed=3, **options)
    monkeypatch.setattr(executors, "measure_shard", None)
    assert bits(tdlab.compare(problem, "sarsa", output=folder, **options)) == bits(fresh)


def test_a_damaged_or_foreign_shard_is_run_again(tmp_path, shards_run):
    first = sweep(output=tmp_path, runs=4)
    cut, replaced, other, *_ = sorted(tmp_path.glob("piece-*"))
    assert {Path(name).suffix for name in zipfile.ZipFile(cut).namelist()} == {".json", ".npy"}
    cut.write_bytes(cut.read_bytes()[:500])
    replaced.write_bytes(other.read_bytes())
    shards_run.clear()
    assert bits(sweep(output=tmp_path, runs=4)) == bits(first)
    assert len(shards_run) == 2


@pytest.mark.parametrize("text", ["", "[]", "{}", '{"seed": "one"}'])
def test_a_manifest_that_is_not_ours_is_left_alone(tmp_path, text):
    (tmp_path / "experiment.json").write_text(text)
    with pytest.raises(tdlab.InputError, match="damaged"):
        sweep(output=tmp_path)
    with pytest.raises(tdlab.InputError, match="is a file"):
        sweep(output=tmp_path / "experiment.json")
    assert (tmp_path / "experiment.json").read_text() == text
