import pickle
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest

from tdlab.errors import InputError
from tdlab.formats.loading import load, load_again
from tests.problems.naive import best_value

TABLE = "state,action,next_state,probability,reward,terminated\na,go,b,1,1,0\nb,go,b,1,4,1\n"
POMDP = """
discount: 0.5
values: reward
states: 1
actions: 1
observations: 1
T: 0 identity
O: 0 uniform
R: 0 : * : * : * 3
"""
CODE = """
from __future__ import annotations
import dataclasses
import gymnasium
from corridor_settings import LENGTH

@dataclasses.dataclass
class Corridor(gymnasium.Env):
    length: int = LENGTH

    def __post_init__(self):
        self.observation_space = gymnasium.spaces.Discrete(self.length)
        self.action_space = gymnasium.spaces.Discrete(2)

def step(state, action):
    return [(1, state, 1)]

table = {0: {0: [(1, 0, 2)]}}
env = Corridor(9)
"""


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", sys.path.copy())


def test_a_problem_passes_through_with_any_new_discount():
    tiny = load("tiny")
    assert load(tiny) is tiny
    assert (load(tiny, 0.5).gamma, load(tiny, 0).gamma, tiny.gamma) == (0.5, 0, 0.9)


@pytest.mark.parametrize(
    ("name", "text", "value"),
    [
        ("a.csv", TABLE, 3),
        ("a.TSV", TABLE.replace(",", "\t"), 3),
        ("a.txt", TABLE.replace(",", "\t"), 3),
        ("a.POMDP", POMDP, 6),
        ("a.txt", "S.G\n", -1.5),
        ("a.Map", "\ufeffS.G\r\n...\r\n", -1.5),
    ],
)
def test_files_go_to_their_readers(tmp_path, name, text, value):
    (tmp_path / name).write_text(text, encoding="utf-8")
    for source in (name, tmp_path / name):
        assert best_value(load(source, 0.5)) == pytest.approx(value)


def test_a_dataframe_with_a_start(tmp_path):
    (tmp_path / "a.csv").write_text(TABLE)
    assert best_value(load(pd.read_csv("a.csv"), 0.5, start="b")) == 4


def test_the_text_of_a_map():
    assert best_value(load("S..G")) == best_value(load(["S..", "#.G"])) == -3
    assert best_value(load("S.\n.G", kings_moves=True)) == -1


def test_a_sensor_hides_the_state():
    model = load("cliff-walking", observe=lambda cell: cell // 12)
    assert (model.hidden, model.n_states, model.n_observations) == (True, 48, 4)


@pytest.fixture
def own_file(tmp_path):
    (tmp_path / "corridor_settings.py").write_text("LENGTH = 5")
    (tmp_path / "own.py").write_text(CODE)
    return tmp_path / "own.py"


def test_names_in_a_python_file(own_file):
    assert load("own.py:Corridor").n_observations == 5
    assert load("own.py:env").shared
    assert best_value(load("own.py:step", 0.5, start=0, actions=1)) == pytest.approx(2)
    assert best_value(load(f"{own_file}:table", 0.5)) == pytest.approx(4)
    own_file.write_text(CODE.replace("(1, 0, 2)", "(1, 0, 3)"))
    assert best_value(load("own.py:table", 0.5)) == pytest.approx(6)


def test_a_class_in_a_file_can_be_made_in_another_process(own_file, tmp_path):
    sent = pickle.dumps(load("own.py:Corridor", length=7))
    code = "import pickle, sys; print(pickle.load(sys.stdin.buffer).make().length)"
    assert (
        subprocess.check_output([sys.executable, "-c", code], input=sent, cwd=tmp_path.parent).strip() == b"7"
    )


def test_faults_in_a_python_file(own_file):
    with pytest.raises(InputError, match="did you mean 'Corridor'"):
        load("own.py:corridor")
    own_file.write_text("\nundefined")
    with pytest.raises(InputError, match=r"NameError at own\.py, line 2"):
        load("own.py:Corridor")
    own_file.write_text("raise SystemExit(0)")
    with pytest.raises(InputError, match=r"SystemExit at own\.py, line 1"):
        load("own.py:Corridor")
    own_file.write_text("\n(")
    with pytest.raises(InputError, match=r"SyntaxError.*own\.py, line 2"):
        load("own.py:Corridor")


@pytest.mark.parametrize(
    ("source", "options", "message"),
    [
        ("clif-walking", {}, "did you mean 'cliff-walking'"),
        ("Cliff_Walking", {}, "did you mean 'cliff-walking'"),
        ("windy", {}, "did you mean 'windy-gridworld'"),
        ("", {}, "there is no problem ''"),
        ("x" * 5000, {}, "there is no problem"),
        ("tiny", {"gamma": float("nan")}, "gamma is nan"),
        ("missing.csv", {"gamma": 1}, "missing.csv"),
        ("missing.py:Env", {}, "missing.py cannot be read"),
        ("own.py", {}, "own.py:MyEnv"),
        (Path("stock.docx"), {}, "stock.docx is not a kind of file"),
        ("S.G", {"slp": 0.1}, "did you mean 'slip'"),
        (load("tiny"), {"noise": 1}, "already loaded"),
        (int, {}, "int gave 0"),
        (lambda state, action, rng: 0, {}, "draws on rng.*give tdlab.Simulator"),
        (None, {}, "None is not a problem"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_clear_errors(source, options, message):
    with pytest.raises(InputError, match=message):
        load(source, **options)


def test_a_built_in_loads_without_the_heavy_libraries():
    code = (
        "import sys; from tdlab.formats.loading import load; load('cliff-walking'); "
        "print({'gymnasium', 'pandas', 'numba', 'scipy'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"


def test_a_text_file_is_a_table_under_any_of_the_columns_names(tmp_path):
    (path := tmp_path / "moves.txt").write_text("from\taction\tto\treward\na\tgo\ta\t1\n")
    assert load(path, 0.5).states == ("a",)
    path.write_text("S\t.\tS\nS\t.\tG\n")
    assert load(path).grid.states.shape == (2, 3)


def test_a_model_with_another_start_is_not_the_one_to_resume_in():
    maze = load("S..G")
    assert load_again(maze, "S..G") is None
    assert load_again(maze, ".S.G").start.tolist() == [0, 1, 0, 0]
