import html
import json
import re
import shlex

import pandas as pd
import pytest

from tdlab.cli import run

CLIFF = ["compare", "cliff-walking", "--epsilon", "0.1"]


def test_three_methods_get_a_table_routes_and_a_figure(tmp_path, capsys):
    figure = tmp_path / "cliff.pdf"
    assert run([*CLIFF, "--alpha", "0.5", "--episodes", "500", "--seed", "0", "--plot", str(figure)]) == 0
    out = capsys.readouterr().out
    assert "SARSA, median run (17 steps)" in out
    assert "Q-learning, median run (13 steps)" in out
    assert "Exact best at ε = 0.1 (15 steps)" in out
    assert figure.read_bytes().startswith(b"%PDF")


def test_a_sweep_writes_its_files_and_the_command_that_reproduces_it(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    sweep = [
        *CLIFF,
        "--method",
        "sarsa",
        "--alpha",
        "0.1,0.5",
        "--episodes",
        "20",
        "--runs",
        "3",
        "-o",
        "width=5",
    ]
    files = [
        "--csv",
        "settings.csv",
        "--runs-csv",
        "runs.csv",
        "--report",
        "page.html",
        "--plot",
        "sweep.svg",
    ]
    assert run([*sweep, *files, "--output", "kept", "--json"]) == 0
    first = json.loads(capsys.readouterr().out)
    assert pd.read_csv("settings.csv")["alpha"].tolist() == [0.1, 0.5]
    assert pd.read_csv("runs.csv")["run"].tolist() == [0, 1, 2] * 2

    command = html.unescape(re.search("<code>(.*)</code>", (tmp_path / "page.html").read_text("utf-8"))[1])
    for again in (shlex.split(command)[1:], [*sweep, "--output", "kept", "--overwrite"]):
        assert run([*again, "--json"]) == 0
        assert json.loads(capsys.readouterr().out) == first


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["--alpha", "0.1,,0.5"], "alpha: '' is not a schedule"),
        (["--method", "sarsa,td-gammon"], "'td-gammon' is not an agent"),
        (["--lam", "0,0.9", "--n-step", "4"], "n-step learning does not combine"),
        (["--pick-by", "luck"], "no score 'luck'"),
        (["--csv", "taken"], "taken exists"),
        (["--csv", "a", "--report", "a"], "its own name"),
    ],
)
def test_bad_input_gets_one_line(words, message, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "taken").write_text("mine")
    assert run([*CLIFF, *words]) == 2
    assert message in capsys.readouterr().err
    assert (tmp_path / "taken").read_text() == "mine"
