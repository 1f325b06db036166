import json

import pytest

import tdlab
from tdlab import cli


@pytest.fixture
def run(capsys):
    def run(*words):
        return cli.run(["diagnose", *map(str, words)]), *capsys.readouterr()

    return run


def test_the_report_opens_with_advice(run):
    status, out, _ = run("shuttle")
    assert status == 0
    assert " ".join(out.split("\n\n")[0].split()).endswith("use remember_actions=True.")


def test_json_with_a_problem_option_and_a_policy(run, tmp_path):
    tdlab.solve(tdlab.load("t-maze", length=1), memory=3).policy.save(tmp_path / "best.tdlab")
    _, out, _ = run("t-maze", "-o", "length=1", "--policy", tmp_path / "best.tdlab", "--json")
    report = json.loads(out)
    values = [
        row["found"]
        for row in report["remedies"]["table"]
        if row["remedy"] in ("none", "memory 2", "memory 3")
    ]
    assert values == pytest.approx([1.62, 1.62, 3.24])
    assert (report["lambda_discrepancy"]["policy"], report["lambda_discrepancy"]["size"]) == ("given", 0)


def test_a_grid_with_wall_sensors_is_drawn(run, tmp_path):
    status, _, _ = run(
        "windy-gridworld", "--observe", "walls", "--memory", 1, "--plot", tmp_path / "cells.svg"
    )
    assert status == 0
    assert "open: costs 3" in (tmp_path / "cells.svg").read_text()


@pytest.mark.parametrize(
    ("words", "message"), [(["--plot", "doors.png"], "grid"), (["--memory", "0"], "memory is 0")]
)
def test_bad_input_is_refused_before_any_report(run, monkeypatch, tmp_path, words, message):
    monkeypatch.chdir(tmp_path)
    status, out, err = run("tiger", *words)
    assert (status, out) == (2, "")
    assert message in err
