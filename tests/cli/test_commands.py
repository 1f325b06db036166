import errno
import json
import os
import re
import subprocess
import sys
import threading
from contextlib import nullcontext
from pathlib import Path

import numpy as np
import pytest
from typer.main import get_command

import tdlab
from tdlab.cli import app, run

CLIFF = "train cliff-walking --alpha 0.5 --epsilon 0.1 --seed 1"
STOCK = """state,action,next_state,probability,reward
low,wait,low,1,0
low,order,high,1,-1
high,wait,high,0.5,3
high,wait,low,0.5,3
"""
BEST = 2.15 / 0.145
"""From low = -1 + 0.9·high and high = 3 + 0.45·(high + low)."""
CODE = """
import gymnasium as gym

class Walk(gym.Env):
    observation_space, action_space = gym.spaces.Discrete(4), gym.spaces.Discrete(2)

    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        self.place = 0
        return 0, {}

    def step(self, action):
        self.place = max(0, self.place + (1 if action else -1))
        return self.place, -1.0, self.place == 3, False, {}

def restock(state):
    return "order" if state == "low" else "wait"

def broken(state):
    return 1 / 0
"""


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("stock.csv").write_text(STOCK)
    Path("mine.py").write_text(CODE)


@pytest.fixture
def report(capsys):
    def report(line):
        capsys.readouterr()
        assert run([*line.split(), "--json"]) == 0
        return json.loads(capsys.readouterr().out, parse_constant=pytest.fail)

    return report


def command(line, **options):
    return subprocess.Popen(
        [sys.executable, "-m", "tdlab", *line.split()],
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        **options,
    )


def test_a_thread_that_cannot_start_gets_one_line(capsys):
    usual = threading.stack_size(2**60)
    try:
        assert run(f"{CLIFF} --episodes 5".split()) == 2
    finally:
        threading.stack_size(usual)
    assert capsys.readouterr().err.endswith("use fewer --threads.\n")


def test_from_a_table_to_an_exported_policy(report):
    trained = report("train stock.csv --gamma 0.9 --steps 1e5 --save r.tdlab")
    assert re.fullmatch(r"linear:[\d.]+:0:100000steps", trained["settings"]["alpha"])
    assert trained["learned_policies"]["policies"][0]["median"] == pytest.approx(BEST)
    assert report("show r.tdlab") == trained
    assert run(["export", "r.tdlab", "p.csv"]) == run(["export", "r.tdlab", "p.tdlab", "--run", "3"]) == 0
    assert run(["solve", "stock.csv", "--gamma", "0.9", "--save", "best.json"]) == 0
    for policy in ("r.tdlab", "p.csv", "p.tdlab", "best.json", "mine.py:restock"):
        assert report(f"evaluate stock.csv {policy} --gamma 0.9")["value"] == pytest.approx(BEST)
    assert [row["action"] for row in report("show p.tdlab")["policy"]["rows"]] == [["order"], ["wait"]]
    assert report("export r.tdlab") == json.loads(tdlab.Result.load("r.tdlab").policy("best").to_json())


def test_a_drawn_seed_repeats_the_training(report):
    line = "train cliff-walking --alpha 0.5 --epsilon 0.1 --episodes 20"
    first = report(line)
    assert first["settings"]["budget"]["runs"] == 8
    assert report(f"{line} --seed {first['settings']['seed']} --threads 1") == first


def test_solve(report):
    assert report("solve cliff-walking --epsilon 0.1 --plot a.svg")["value"] == pytest.approx(
        -20.7077, abs=1e-4
    )
    assert report("solve cliff-walking -o width=5")["value"] == -6
    assert report("solve stock.csv --gamma 0.9 --start high")["value"] == pytest.approx((BEST + 1) / 0.9)
    hidden = report("solve tiger --plot b.svg")["solution"]
    assert (hidden["value"], hidden["proved"]) == (pytest.approx(-20), True)
    assert Path("a.svg").exists()
    assert Path("b.svg").exists()


def test_a_followed_policy_is_predicted(report):
    found = report("train tiny --policy uniform --alpha 0.01 --steps 1e5 --seed 0")["prediction"]
    assert found["exact_value"] == report("evaluate tiny uniform")["value"]
    learned = found["learned_value"]
    assert abs(learned["mean"] - found["exact_value"]) < learned["high"] - learned["low"]


def test_without_a_model_the_scores_are_sampled(report):
    trained = report("train mine.py:Walk --steps 5000 --runs 2 --seed 0 --save w.tdlab")
    assert not trained["exact"]
    assert trained["learned_policies"]["policies"][0]["return"]["mean"] == -3
    assert report("show w.tdlab --plot w.png")["while_learning"] == trained["while_learning"]
    scores = report("evaluate mine.py:Walk w.tdlab --episodes 10 --plot e.png")
    assert (scores["value"], scores["exact"]) == (pytest.approx(-2.9701), False)


def test_a_log_is_valued(report):
    Path("log.csv").write_text(
        "state,action,reward,next_state,terminated\n" + "a,go,1,b,0\nb,go,2,end,1\n" * 40
    )
    assert report("learn-from-log log.csv --gamma 0.5 --export q.csv")["value"] == pytest.approx(2, abs=1e-3)
    assert Path("q.csv").read_text().startswith("state,action,visits")
    Path("shop.csv").write_text("heat,how,r,over\n" + "0.5,a,0,1\n0.5,b,1,1\n7.5,a,1,1\n" * 90)
    command = "learn-from-log shop.csv --gamma 1 --column state=heat --column action=how --bins heat=2,5"
    assert report(f"{command} --improve --save better.csv")["value"] == pytest.approx(1)
    assert report(f"{command} --policy better.csv")["estimate"]["gain_over_the_log"] == pytest.approx(1 / 3)


def test_a_policy_from_a_log_acts_on_todays_table(capsys):
    steps = "0.5,x,a,0,1\n0.5,x,b,1,1\n7.5,x,a,1,1\n7.5,x,b,0,1\n" * 90
    Path("shop.csv").write_text("heat,kind,action,r,done\n" + steps)
    Path("today.csv").write_text("id;Kind;Heat\n1;x;9,25\n2;x;-3\n")
    command = "learn-from-log shop.csv --gamma 1 --column state=heat,kind --bins heat=2, --improve"
    assert run(f"{command} --save better.tdlab".split()) == 0
    assert "The new policy is better than the log's by 0.5" in capsys.readouterr().out
    assert run(["act", "better.tdlab", "today.csv"]) == 0
    assert capsys.readouterr().out == "Heat,Kind,action\n9.25,x,a\n-3.0,x,b\n"


def test_problems_lists_options(report):
    listed = {entry["name"]: entry["options"] for entry in report("problems")["built_in"]}
    assert listed["cliff-walking"] == {"height": 4, "width": 12, "slip": 0.0}


def test_ctrl_c_keeps_the_work_and_resuming_finishes_it(monkeypatch, capsys):
    def interrupt(share):
        if share > 0.3:
            raise KeyboardInterrupt

    Path("interrupted.tdlab").write_text("an earlier file")
    with monkeypatch.context() as patch:
        patch.setattr("tdlab.api.progress_bar", lambda *_: nullcontext(interrupt))
        assert run(f"{CLIFF} --episodes 100 --checkpoints 10".split()) == 130
    assert "tdlab resume interrupted-2.tdlab" in capsys.readouterr().err
    assert Path("interrupted.tdlab").read_text() == "an earlier file"
    assert run(["show", "interrupted-2.tdlab", "--plot", "part.png"]) == 0
    assert run(["resume", "interrupted-2.tdlab"]) == 0
    assert not tdlab.Result.load("interrupted-2.tdlab").finished
    unbroken = tdlab.train("cliff-walking", tdlab.Sarsa(alpha=0.5, epsilon=0.1), episodes=100, runs=8, seed=1)
    np.testing.assert_array_equal(tdlab.Result.load("interrupted-2-resumed.tdlab").q, unbroken.q)


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("train tiny --save stock.csv", "--overwrite"),
        ("train tiny --save nowhere/r.tdlab", "no folder"),
        ("train tiny --plot stock.csv", ".png"),
        ("train tiny --plot a.png --save a.png", "its own name"),
        ("train tiny --save policy.csv", "tdlab export"),
        ("compare tiny --plot a.svg --csv a.svg", "its own name"),
        ("compare tiny --method sarsa --method q-learning", "with commas"),
        ("train tiger --memory 30 --exact", "histories"),
        ("train tiny --epsilon 2", "from 0 to 1"),
        ("train tiny --alpha 0,5", "compare"),
        ("train tiny --double --lam 0.5", "does not combine"),
        ("train --double tiny --lam 0.5", "does not combine"),
        ("train tiny --steps many", "whole number"),
        ("train tiny --runs 0", "at least 1"),
        ("train tiny --alhpa 1", "--alpha"),
        ("train tiny -o noise", "NAME=VALUE"),
        ("train stock.csv", "gamma"),
        ("train mine.py:Walk --exact", "no model"),
        ("train", "PROBLEM"),
        ("trian", "train"),
        ("solve tiny --gamma x", "--gamma"),
        ("solve tiny --save p.xlsx", ".csv"),
        ("evaluate stock.csv mine.py:broken --gamma 0.9", "mine.py, line"),
        ("evaluate tiny mine.py", "mine.py:policy"),
        ("show stock.csv", "stock.csv"),
        ("export missing.tdlab", "missing.tdlab"),
    ],
)
def test_bad_input_gets_one_line_before_any_work(line, words, capsys, monkeypatch):
    monkeypatch.setattr("tdlab.api.train", lambda *_, **__: pytest.fail("training began"))
    assert run(line.split()) == 2
    out, err = capsys.readouterr()
    assert (out, err.count("\n")) == ("", 1)
    assert words in err
    assert Path("stock.csv").read_text() == STOCK


@pytest.mark.parametrize("name", ["problems", "train", "resume", "solve", "evaluate", "show", "export"])
def test_the_examples_in_help_use_real_options(name, capsys):
    assert run([name, "--help"]) == 0
    examples = capsys.readouterr().out.partition("Examples:")[2].strip().splitlines()
    assert examples
    for example in examples:
        assert example.split()[:2] == ["tdlab", name]
        get_command(app).commands[name].make_context(name, example.split()[2:])  # raises on a wrong option


def test_heavy_libraries_are_imported_only_when_needed():
    script = f"""
import sys
from tdlab.cli import run
run(["--help"]), run(["train", "--help"])
assert not {{"numpy", "rich"}} & set(sys.modules)
run("{CLIFF} --episodes 5".split())
assert not {{"pandas", "matplotlib", "gymnasium", "scipy.stats"}} & set(sys.modules)
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=False)
    assert (done.returncode, done.stderr) == (0, "")


@pytest.mark.parametrize(
    ("line", "words"), [("solve cliff-walking", b"> > v"), ("train --help", b"size alpha")]
)
def test_a_terminal_without_unicode(line, words):
    out, err = command(line, env={**os.environ, "PYTHONIOENCODING": "ascii"}).communicate()
    assert (out.isascii(), words in out, err) == (True, True, b"")


def test_a_closed_pipe_is_quiet():
    with command("solve tiny") as process:
        process.stdout.close()
        assert process.stderr.read() == b""
    assert process.returncode == 141


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="there is no device that is always full")
@pytest.mark.parametrize(
    ("line", "status", "lines"),
    [("--help >/dev/full", 2, 1), ("trian 2>/dev/full", 2, 0), ("--version >&-", 0, 0), ("trian 2>&-", 2, 0)],
)
def test_full_and_closed_streams(line, status, lines):
    shell = ["sh", "-c", f'"$0" -m tdlab {line}', sys.executable]
    done = subprocess.run(shell, capture_output=True, text=True, check=False)
    assert (done.returncode, done.stdout, done.stderr.count("\n")) == (status, "", lines)


@pytest.mark.parametrize(("policy", "skipped"), [("uniform", True), ("rule.py:act", False)])
def test_the_last_collection_is_skipped_unless_users_code_ran(policy, skipped):
    Path("rule.py").write_text("def act(state): return 0")
    script = "import atexit, gc, tdlab.cli\natexit.register(lambda: print(gc.get_freeze_count()))\n"
    words = [sys.executable, "-c", script + "tdlab.cli.main()", "evaluate", "tiny", policy]
    assert (int(subprocess.check_output(words).split()[-1]) > 10_000) == skipped


def test_on_a_full_disk_the_report_comes_and_each_lost_file_is_named(monkeypatch, capsys):
    def full(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr("os.fsync", full)
    assert run(f"{CLIFF} --episodes 5 --save r.tdlab --plot r.png".split()) == 2
    out, err = capsys.readouterr()
    assert "Learned policies" in out
    assert [Path(line.split()[1]).name for line in err.splitlines()] == ["r.tdlab", "r.png"]
    assert sorted(path.name for path in Path().iterdir()) == ["mine.py", "stock.csv"]


def test_help_cuts_no_summary_short(capsys):
    assert run(["--help"]) == 0
    assert "..." not in capsys.readouterr().out.partition("Commands:")[2]


@pytest.mark.parametrize(
    ("problem", "memory"),
    [("tiger", "auto"), ("Blackjack-v1", 1), ("FrozenLake-v1 --observe walls", "auto"), ("tiny", 1)],
)
def test_pilots_choose_a_memory_only_where_state_is_hidden_by_design(problem, memory, monkeypatch):
    def stop(_, agent, **__):
        raise LookupError(agent.memory)

    monkeypatch.setattr("tdlab.api.train", stop)
    with pytest.raises(LookupError, match=str(memory)):
        run(["train", *problem.split()])
