import json
import shlex
import subprocess
import sys
from itertools import pairwise

import numpy as np
import pytest

import tdlab
from tdlab.explorer.address import Address
from tdlab.explorer.drawing import as_svg
from tdlab.explorer.scenes import Choice, File, Slider, Switch
from tdlab.explorer.topics import (
    VIEWS,
    cliff,
    convergence,
    episode_replay,
    exploration,
    hidden_state,
    memory,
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
    assert all(ax.get_xlabel() for ax in figure.axes if not ax.images)
    for narrow in (False, True):
        assert as_svg(figure, narrow).startswith(b"<?xml")
        drawn, page = figure.get_tightbbox(), figure.bbox_inches.padded(0.05)
        assert page.contains(*drawn.min)
        assert page.contains(*drawn.max)


def test_scenes_that_share_a_name_in_the_address_share_the_control():
    for scenes in VIEWS.values():
        known = {}
        for name, control in (pair for scene in scenes for pair in scene.controls.items()):
            assert known.setdefault(name, control) == control


@pytest.mark.parametrize("junk", ["", "nan", "-inf", "1e999", "<b>", "²"])
def test_an_address_that_makes_no_sense_has_settings_that_do(junk):
    for view, scenes in enumerate(VIEWS.values(), 1):
        query = {f"{view}.{name}": junk for name in scenes[0].controls} | {"view": str(view), "scene": junk}
        for name, value in Address(query).values.items():
            control = scenes[0].controls[name]
            assert value in getattr(control, "stops", getattr(control, "options", [junk, False]))
    assert Address({"view": junk}).view == 1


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


@pytest.mark.parametrize("values", ["", "1, x", "nan", "1e400", "1 " * 9, "1,5", "1,5, 2", "1,5 2.5"])
def test_a_bad_row_of_values_is_refused(values):
    with pytest.raises(tdlab.InputError, match=r"Q\(S′, ·\).*; (give|write)"):
        targets.SCENE.answer(values=values)


@pytest.mark.parametrize(
    ("text", "values"),
    [("1,5 2,5", [1.5, 2.5]), ("1,5; -2", [1.5, -2]), ("1,3,3", [1, 3, 3]), ("1.5,2", [1.5, 2])],
)
def test_a_comma_is_read_as_it_was_meant(text, values):
    assert targets.read_values(text) == values


def test_tied_actions_share_a_dot_that_says_so():
    chart = targets.SCENE.answer().figure.axes[1]
    assert [text.get_text() for text in chart.texts] == ["2 tied actions"]


def test_the_replay_opens_on_an_update_that_can_be_checked_by_hand():
    found = shown(episode_replay.SCENE)
    assert found["δ"] == found["R"] + found["Q(S′, A′)"] - found["Estimate"] == -1.5


def test_the_lessons_values_show_its_points():
    """Rows 5 and 6 of docs/teaching.md."""
    usual, large = (
        {k[0]: v["mean"] for k, v in shown(cliff.SCENE, alpha=a).items() if k[1] == "return"}
        for a in (0.5, 1)
    )
    assert min(usual, key=usual.get) == "Q-learning"
    assert max(usual, key=lambda name: usual[name] - large[name]) == "SARSA"
    noise = [
        shown(convergence.SCHEDULES, alpha=a)[f"α = {a}, ε = 100/n", "RMS error"]["mean"]
        for a in (0.5, 0.1, 0.05)
    ]
    bias = [
        shown(convergence.SCHEDULES, epsilon=e)[f"α = 1/n^0.7, ε = {e}", "RMS error"]["mean"]
        for e in (0.5, 0.3, 0.1)
    ]
    assert (noise, bias) == (sorted(noise, reverse=True), sorted(bias, reverse=True))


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
    maze = shown(hidden_state.SCENE)
    assert [maze["Best without memory"], maze["Seeing the state"]] == pytest.approx([416 / 46, 404 / 46])
    assert maze["SARSA(0)", "sound runs"] < 0.5 < maze["SARSA(0.9)", "sound runs"]
    grid, corridor = shown(memory.SCENE), shown(memory.SCENE, problem="t-maze")
    assert grid["No memory", "value"] == pytest.approx(0.416193, abs=1e-6)
    assert 0.42 < grid["Memory 3", "value"] < grid["With backoff", "value"] < grid["Belief optimum"]["high"]
    assert corridor["Belief optimum"]["low"] == pytest.approx(2.125764, abs=1e-6)
    assert corridor["With backoff", "value"] < 1.07 < 1.9 < corridor["One bit", "value"]


def test_certainty_is_whole_where_a_row_stands_for_one_state():
    model = tdlab.load({0: {0: [(1, 1, 0)]}, 1: {0: [(1, 2, 0)]}, 2: {0: [(1, 2, 0, True)]}}, gamma=0.5)
    occupancy = tdlab.evaluate(tdlab.load(model, observe=["a", "b", "a"]), lambda _: 0).occupancy.toarray()
    assert occupancy.tolist() == [[1, 0, 0.25], [0, 0.5, 0]]
    assert memory.certainty(occupancy) == pytest.approx([0.8, 1, 0.2])


@pytest.mark.parametrize(
    ("scene", "settings"),
    [
        (your_problem.MAP, {"text": " s . . \r\n\n . c g ", "slip": 0.1, "gamma": 0.9, "epsilon": 0.3}),
        (your_problem.MAP, {"text": "s..g", "method": "Q-learning", "tune": True, "steps": 20_000}),
        (your_problem.FILE, {"file": File("-it's $(x); `y`.csv", TABLE), "discount": "0.9", "start": "b"}),
    ],
)
def test_the_command_reproduces_the_numbers_through_a_shell(scene, settings, tmp_path):
    answer = scene.answer(**{"steps": 2000} | settings)
    if file := settings.get("file"):
        (tmp_path / file.name).write_bytes(file.contents)
    command = f"{shlex.quote(sys.executable)} -m {answer.command} --json"
    done = subprocess.run(command, shell=True, cwd=tmp_path, capture_output=True, text=True, check=True)
    assert not done.stderr
    ours = Report("", answer.sections[-1:]).to_dict().popitem()[1]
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
        your_problem.FILE.answer(file=file)


@pytest.mark.parametrize(
    ("contents", "name", "given", "words", "remedy"),
    [
        (
            TABLE.replace(b"next_state", b"then"),
            "a.csv",
            {},
            "next_state=TITLE under “Columns”",
            {"columns": "next_state=then"},
        ),
        (
            TABLE.replace(b"0.5,1,", b"0.5,1.250,").replace(b"0.5", b"1/2").replace(b",", b";"),
            "a.csv",
            {},
            "“Decimal mark”",
            {"decimal": "point"},
        ),
        (TABLE, "a.csv", {"start": "c"}, "“Start state”", {"start": "b"}),
        (TABLE, "a.csv", {"columns": "reward"}, "“Columns”", {}),
        (b"S.G\n...", "a.map", {"decimal": "comma"}, "“Decimal mark”", {}),
    ],
    ids=range(5),
)
def test_a_message_names_the_control_that_mends_it(contents, name, given, words, remedy):
    with pytest.raises(tdlab.InputError, match=words) as refusal:
        your_problem.FILE.answer(file=File(name, contents), steps=2000, **given)
    assert "--" not in str(refusal.value)
    assert your_problem.FILE.answer(file=File(name, contents), steps=2000, **remedy).downloads


def test_long_names_are_told_apart_in_the_figure():
    names = [f"a very long name, number {number} of a very long list" for number in range(2)]
    table = TABLE.replace(b"a,", f'"{names[0]}",'.encode()).replace(b"b,", f'"{names[1]}",'.encode())
    chart = your_problem.FILE.answer(file=File("a.csv", table), steps=2000).figure.axes[1]
    assert len({label.get_text() for label in chart.get_yticklabels()}) == 2
