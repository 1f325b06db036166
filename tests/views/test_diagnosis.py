import json
import re

import matplotlib.pyplot as plt
import numpy as np
import pytest

import tdlab


@pytest.fixture(autouse=True)
def close_figures():
    yield
    plt.close("all")


def test_the_text_has_each_part_and_opens_with_the_advice():
    report = tdlab.diagnose("four-by-three", memory=1)
    text = " ".join(str(report).split())
    for part in (
        "neither 1.511 east",
        "north [(2, 2)]",
        "none 6 0.416193 yes",
        "2.48144",
        "0.258391",
    ):
        assert part in text
    assert text.index(report.advice) < text.index("Observations whose")


def test_an_unproved_value_is_marked():
    assert re.search(r"none +3 +\S+ +no ", str(tdlab.diagnose("tiger", memory=1, seconds=0)))


def test_json_holds_rewards_per_step_and_the_unseen_start():
    endless = json.loads(tdlab.diagnose(tdlab.load("tiger", gamma=1), memory=1).report().to_json())
    assert endless["values"]["seeing_the_state"] == 10
    assert endless["remedies"]["table"][0]["found"] == pytest.approx(-1)
    assert endless["lambda_discrepancy"]["size"] is None
    last = tdlab.diagnose("tiger", memory=1).report().to_dict()["conflicts"][-1]
    assert last == {
        "observation": None,
        "cost": pytest.approx(11),
        "compromise": "listen",
        "wants": {"open right": ["tiger left"], "open left": ["tiger right"]},
    }


def test_the_picture_colours_the_cells_in_conflict_and_points_where_they_want_to_go():
    ax = tdlab.diagnose("sutton-maze", memory=1, seconds=1).plot()
    picture = np.asarray(ax.images[-1].get_array())
    assert np.argwhere(np.ptp(picture[..., :3], axis=2) > 0.3).tolist() == [[1, 6], [2, 1], [4, 8]]
    arrows = ax.collections[-1]
    assert list(zip(arrows.Y.round(), arrows.X, np.sign(arrows.V), strict=True)) == [
        (1, 6, 1),
        (2, 1, 1),
        (4, 8, -1),
    ]


def test_names_stay_text():
    name = r"[red]$\nope$[/blue]"
    report = tdlab.diagnose(tdlab.load("four-by-three", observe=lambda cell: name), memory=1, seconds=0)
    assert name in str(report)
    ax = report.plot()
    ax.figure.canvas.draw()
    assert ax.get_legend().get_texts()[0].get_text().startswith(name.replace("$", r"\$"))


@pytest.mark.parametrize("options", [{}, {"observe": "walls", "height": 45, "width": 3}])
def test_a_grid_without_conflicts_is_drawn(options):
    model = tdlab.load("cliff-walking", **options)
    picture = tdlab.diagnose(model, memory=1, seconds=0).plot().images[-1].get_array()
    assert picture.shape[:2] == model.grid.states.shape


def test_only_a_grid_can_be_drawn():
    with pytest.raises(tdlab.InputError, match="tiger is not a grid"):
        tdlab.diagnose("tiger", memory=1).plot()
