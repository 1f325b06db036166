import json
import shlex
import subprocess
import sys
from itertools import pairwise

import numpy as np
import pytest

import tdlab
from tdlab.explorer.drawing import as_svg
from tdlab.explorer.scenes import Choice, File, Slider, Switch
from tdlab.explorer.topics import (
    VIEWS,
    cliff,
    convergence,
    episode_replay,
    exploration,
    hidden_state,
    next_action,
    one_update,
    targets,
    traces,
    your_problem,
)
from tdlab.views.render.document import Report, Table

SCENES = [scene for scenes in VIEWS.values() for scene in scenes]
TABLE = b"state,action,next_state,probability,reward,terminated\n"
TABLE += b"a,go,b,1,0,0\na,stay,a,1,0,0\nb,go,b,0.5,1,1\nb,go,a,0.5,0,0\nb,stay,a,1,0,0\n"


def shown(scene, **changed):
    """Each number that the scene shows, under its label or its (row, column)."""
    found = {}
    for section in scene.answer(**changed).sections:
        for block in section.blocks:
            if isinstance(block, Table):
                cells = ((row, at) for row in block.rows for at in range(1, len(row)))
                found |= {(row[0], block.columns[at]): row[at] for row, at in cells}
            elif not isinstance(block, str):
                found |= block.items
    return {key: getattr(value, "value", value) for key, value in found.items()}


@pytest.mark.parametrize("end", [0, -1])
@pytest.mark.parametrize("scene", SCENES[:-1], ids=lambda scene: scene.title)
def test_every_control_at_an_extreme_gives_a_labelled_figure_that_fits(scene, end):
    ends = {Slider: lambda c: c.stops[end], Choice: lambda c: c.options[end], Switch: lambda c: bool(end)}
    settings = {name: ends[type(c)](c) for name, c in scene.controls.items() if type(c) in ends}
    figure = scene.answer(**settings).figure
    assert as_svg(figure).startswith(b"<?xml")
    assert all(ax.get_xlabel() for ax in figure.axes if not ax.images)
    drawn, page = figure.get_tightbbox(), figure.bbox_inches.padded(0.05)
    assert page.contains(*drawn.min)
    assert page.contains(*drawn.max)


def test_every_default_is_one_of_its_sliders_stops():
    sliders = [c for scene in SCENES for c in scene.controls.values() if isinstance(c, Slider)]
    assert [slider.label for slider in sliders if slider.default not in slider.stops] == []


def test_one_update_by_hand():
    assert list(shown(one_update.SCENE).values()) == pytest.approx([1, 4.7, 3.7, 2.85])
    assert list(shown(one_update.SCENE, terminal=True).values()) == pytest.approx([1, 2, 1, 1.5])


@pytest.mark.parametrize(("action", "target"), [("right", -9), ("up", -11), ("down", -114)])
def test_only_sarsas_target_follows_the_next_action(action, target):
    found = shown(next_action.SCENE, next_action=action)
    assert (found["Target", "SARSA"], found["Target", "Q-learning"]) == pytest.approx((target, -9))


def test_the_three_targets_by_hand():
    found = shown(targets.SCENE, values="1, 3")
    assert found["Q-learning"] == pytest.approx(4.7)
    assert [found["Expected SARSA"], found["SARSA, mean"]] == pytest.approx([4.52, 4.52])
    assert found["SARSA, standard deviation"] == pytest.approx(1.8 * 0.3)
    tied = shown(targets.SCENE, values="3;3 −1 0")
    assert [tied[action, "chance"] for action in (1, 2, 3, 4)] == pytest.approx([0.45, 0.45, 0.05, 0.05])


@pytest.mark.parametrize("values", ["", "1, x", "nan", "1e400", "1 " * 9])
def test_a_bad_row_of_values_is_refused(values):
    with pytest.raises(tdlab.InputError, match="give"):
        targets.SCENE.answer(values=values)


def test_each_method_learns_its_own_exact_values():
    found = shown(exploration.SCENE)
    assert [found["up", "best at ε"], found["up", "Q*"]] == pytest.approx([-17.95092064, -13])
    assert found["up", "SARSA"] == pytest.approx(-17.95, abs=1)
    assert found["up", "Q-learning"] == pytest.approx(-13, abs=0.01)


def test_the_route_changes_where_the_page_says():
    changes = exploration.route_changes()
    assert list(changes) == [15, 17]
    for steps, epsilon in changes.items():
        below, above = (tdlab.solve("cliff-walking", epsilon + shift) for shift in (-1e-5, 1e-5))
        values = [tdlab.evaluate("cliff-walking", best.greedy_policy).value for best in (below, above)]
        assert values == pytest.approx([2 - steps, -steps])


def test_the_risk_of_the_cliffs_edge_by_hand():
    found = shown(cliff.SCENE)
    # Along the edge there are eleven chances to fall, each of ε/4, and a few more after other stumbles.
    assert 1 - 0.975**11 < found["Q-learning", "risk"] < 1 - 0.975**13
    assert found["SARSA", "risk"] < 0.1
    assert found["Q-learning", "return"]["high"] < found["SARSA", "return"]["low"]


@pytest.mark.parametrize("method", ["SARSA", "Q-learning"])
def test_a_replay_is_a_chain_of_single_updates(method):
    frames = episode_replay.play(method, 0.5, 0.4, 20)
    for before, frame in pairwise(frames):
        assert (frame.state, frame.action) == (before.next_state, before.next_action)
        row, expected = before.q[frame.next_state], before.q.copy()
        ahead = 0 if frame.next_action is None else row[frame.next_action] if method == "SARSA" else row.max()
        expected[frame.state, frame.action] += 0.5 * (frame.reward + ahead - frame.step.estimate)
        np.testing.assert_allclose(frame.q, expected)
    assert len(frames) > 13


@pytest.mark.parametrize("sweeps", [1, 7, 30])
def test_the_operator_contracts(sweeps):
    found = shown(convergence.CONTRACTION, gamma=0.8, sweeps=sweeps)
    assert 0 < found["Ratio to the sweep before"] <= 0.8 + 1e-9
    assert found["Distance from Q*"] <= found["Bound"] + 1e-9


def test_a_constant_epsilon_stops_at_its_exact_limit():
    found = shown(convergence.SCHEDULES)
    limit, settled = found["Exact limit at ε = 0.3"], found["α = 1/n^0.7, ε = 0.3", "RMS error"]
    assert settled["mean"] == pytest.approx(limit, abs=settled["high"] - settled["low"])
    assert found["α = 1/n^0.7, ε = 100/n", "RMS error"]["high"] < limit


def test_credit_fades_by_gamma_lambda():
    found = shown(traces.SCENE, lam=0.8, gamma=0.9)
    assert found["At the start"] == pytest.approx(0.5 * 0.72**21)
    assert found["Exact, at the start"] == pytest.approx(0.9**21)
    assert shown(traces.SCENE, episodes=3)["The same with λ = 0"] == "3 of 22"


def test_traces_and_memory_help_with_hidden_state():
    maze = shown(hidden_state.LOOKALIKES)
    assert [maze["Best without memory"], maze["Seeing the state"]] == pytest.approx([416 / 46, 404 / 46])
    assert maze["SARSA(0)", "sound runs"] < 0.5 < maze["SARSA(0.9)", "sound runs"]
    grid = shown(hidden_state.MEMORY)
    assert grid["Best with memory 1"] == pytest.approx(0.416193, abs=1e-6)
    assert grid["memory 2", "value"] > 2 * grid["Best with memory 1"]


@pytest.mark.parametrize(
    ("scene", "settings"),
    [
        (your_problem.MAP, {"text": " s . . \r\n\n . c g ", "slip": 0.1, "gamma": 0.9, "epsilon": 0.3}),
        (your_problem.MAP, {"text": "s..g", "method": "Q-learning", "alpha": 0.01}),
        (your_problem.FILE, {"file": File("-it's $(x); `y`.csv", TABLE), "gamma": "0.9", "start": "b"}),
    ],
)
def test_the_command_reproduces_the_numbers_through_a_shell(scene, settings, tmp_path):
    answer = scene.answer(steps=2000, **settings)
    if file := settings.get("file"):
        (tmp_path / file.name).write_bytes(file.contents)
    command = f"{shlex.quote(sys.executable)} -m {answer.command} --json"
    done = subprocess.run(command, shell=True, cwd=tmp_path, capture_output=True, text=True, check=True)
    assert not done.stderr
    (ours,) = [part for part in Report("", answer.sections).to_dict().values() if part]
    printed = json.loads(done.stdout)["learned_policies"]["policies"]
    assert [list(row.values())[1:] for row in ours["table"]] == [
        [policy[key] for policy in printed] for key in list(printed[0])[1:]
    ]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("S.x\n..G", "line 1: 'x' is not a kind of cell"),
        ("S..\n.G", "line 2: this row has 2 cells"),
        ("", "is empty"),
        ("..G", "needs a start"),
        ("cliff-walking", "is not a kind of cell"),
        ("agent.py:Name", "is not a kind of cell"),
        ("." * 3000, "3,000 cells"),
    ],
)
def test_a_bad_map_is_refused(text, message):
    with pytest.raises(tdlab.InputError, match=message):
        your_problem.MAP.answer(text=text)


@pytest.mark.parametrize(
    ("file", "message"),
    [
        (File("agent.py", b"raise SystemExit"), "^agent.py is not a map or a data file"),
        (File("agent.py:Name", b"raise SystemExit"), "is not a map or a data file"),
        (File("a\nb.csv", TABLE), "plainer name"),
        (File("../../stock.csv", TABLE.replace(b"0.5,1", b"0.4,1")), "^stock.csv.*0.9"),
        (File("model.pomdp", b"\x00\xff nonsense"), "^model.pomdp"),
        (File("huge.csv", TABLE * 100_000), "too many for the page"),
    ],
    ids=lambda value: value.name if isinstance(value, File) else "",
)
def test_a_bad_file_is_refused_under_its_own_name(file, message):
    with pytest.raises(tdlab.InputError, match=message):
        your_problem.FILE.answer(file=file, gamma="0.9")
