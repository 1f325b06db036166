import json
import os
import signal
from contextlib import nullcontext
from pathlib import Path

import numpy as np
import pytest

import tdlab
from tdlab.cli import run
from tdlab.support.files import write_atomically

CLIFF = "cliff-walking --alpha 0.5 --epsilon 0.1 --seed 1"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def meanwhile(monkeypatch):
    """Run a command, and do something once part of its work is done."""

    def command(line, act):
        acts = [act]
        with monkeypatch.context() as patch:
            progress = nullcontext(lambda share: share > 0.3 and acts and acts.pop()())
            patch.setattr("tdlab.api.progress_bar", lambda *_: progress)
            status = run(line.split())
        assert not acts
        return status

    return command


@pytest.mark.parametrize(
    ("line", "names"),
    [
        (f"train {CLIFF} --episodes 20 --checkpoints 4 --save r.tdlab --plot r.svg", ["r.tdlab", "r.svg"]),
        (f"compare {CLIFF} --episodes 9 --runs 2 --csv a.csv --runs-csv b.csv", ["a.csv", "b.csv"]),
    ],
)
def test_a_name_taken_during_the_work_loses_neither_file(line, names, meanwhile, capsys):
    assert meanwhile(line, lambda: [Path(name).write_text("other") for name in names]) == 2
    out, err = capsys.readouterr()
    assert "Learned policies" in out
    for name in names:
        assert Path(name).read_text() == "other"
        assert Path(name.replace(".", "-2.")).stat().st_size > 100
        assert f"{name} was taken" in err


def test_a_folder_removed_during_the_work(meanwhile):
    Path("out").mkdir()
    assert (
        meanwhile(f"train {CLIFF} --episodes 20 --checkpoints 4 --save out/r.tdlab", Path("out").rmdir) == 2
    )
    assert tdlab.Result.load("r.tdlab").finished


def test_a_name_taken_during_the_writing_is_not_replaced():
    with pytest.raises(tdlab.InputError, match="exists"), write_atomically("r.tdlab"):
        Path("r.tdlab").write_text("other")
    assert [path.read_text() for path in Path().iterdir()] == ["other"]


@pytest.mark.parametrize("name", ["SIGTERM", "SIGHUP"])
def test_a_signal_that_ends_a_job_keeps_the_training(name, meanwhile):
    number = getattr(signal, name)
    line = f"train {CLIFF} --episodes 100 --checkpoints 10 --save r.tdlab"
    assert meanwhile(line, lambda: os.kill(os.getpid(), number)) == 128 + number
    assert signal.getsignal(number) == signal.SIG_DFL
    assert not tdlab.Result.load("r.tdlab").finished
    assert meanwhile("resume r.tdlab --overwrite", lambda: os.kill(os.getpid(), number)) == 128 + number
    unbroken = tdlab.train("cliff-walking", tdlab.Sarsa(alpha=0.5, epsilon=0.1), episodes=100, runs=8, seed=1)
    np.testing.assert_array_equal(tdlab.resume("r.tdlab").q, unbroken.q)


def test_the_command_printed_on_an_interruption_carries_on(meanwhile, capsys):
    Path("mine.py").write_text("import tdlab\nclass Mine(tdlab.Sarsa): pass\ndef column(s): return s % 4\n")
    line = (
        "train FrozenLake-v1 --live -o is_slippery=false --steps-left 9 --observe mine.py:column "
        "--method mine.py:Mine --alpha 0.5 --epsilon 0.1 --steps 400 --runs 1 --checkpoints 10"
    )
    for _ in range(2):  # the training, and then its resumption
        assert meanwhile(line, lambda: os.kill(os.getpid(), signal.SIGTERM)) == 143
        line = capsys.readouterr().err.partition("Carry on with: tdlab ")[2]
        assert "--method mine.py:Mine" in line
    assert run(line.split()) == 0
    assert tdlab.Result.load("interrupted.tdlab").finished


def test_under_nohup_a_hangup_is_ignored(meanwhile):
    before = signal.signal(signal.SIGHUP, signal.SIG_IGN)
    try:
        line = f"train {CLIFF} --episodes 20 --checkpoints 4"
        assert meanwhile(line, lambda: os.kill(os.getpid(), signal.SIGHUP)) == 0
    finally:
        signal.signal(signal.SIGHUP, before)


def test_a_sweep_without_a_folder_keeps_its_finished_shards(meanwhile, capsys, monkeypatch):
    monkeypatch.setattr("tdlab.experiments.shards._MIN_STEPS", 1)
    line = f"compare {CLIFF} --episodes 20 --runs 32 --threads 1 --json"
    assert meanwhile(line, lambda: os.kill(os.getpid(), signal.SIGTERM)) == 143
    assert "--output interrupted-sweep" in capsys.readouterr().err
    kept = {path: path.stat().st_mtime_ns for path in Path("interrupted-sweep").glob("*.tdlab")}
    assert kept
    reports = []
    for words in (line, f"{line} --output interrupted-sweep"):
        assert run(words.split()) == 0
        reports.append(json.loads(capsys.readouterr().out))
    assert reports[0] == reports[1]
    assert all(path.stat().st_mtime_ns == written for path, written in kept.items())
