import numpy as np

import tdlab
from tdlab.views.plots.routes import route_of
from tdlab.views.reports.route_section import route_blocks


def test_the_optimal_route_hugs_the_cliff():
    cliff = tdlab.load("cliff-walking")
    arrows, key = route_blocks(cliff, {"Best": tdlab.solve(cliff).actions})
    assert arrows.caption == "Best (13 steps)"
    assert arrows.lines == ["·" * 12, "·" * 12, "→" * 11 + "↓", "S" + "X" * 10 + "G"]
    assert key == "S start, G goal, X hazard"


def test_a_route_that_never_ends_says_so():
    cliff = tdlab.load("cliff-walking")
    arrows, _ = route_blocks(cliff, {"Up": np.zeros(48, np.int64)})
    assert "for ever" in arrows.caption
    assert [line[0] for line in arrows.lines] == [*"↑↑↑S"]


def test_the_wind_is_followed():
    windy = tdlab.load("windy-gridworld")
    assert len(route_of(windy, tdlab.solve(windy).actions).path) == 16


def test_with_chance_there_are_arrows_just_where_the_policy_can_get():
    model = tdlab.from_map("S.G\n###\n...", slip=0.2)
    route = route_of(model, np.ones(model.n_states, np.int64))
    assert route.path is None
    assert np.flatnonzero(route.taken.any(axis=1)).tolist() == [0, 1]


def test_ties_are_all_followed():
    square = tdlab.load("S.\n.G")
    arrows, _ = route_blocks(square, {"Best": tdlab.solve(square).policy})
    assert arrows.lines == ["+↓", "→G"]


def test_memory_is_followed():
    maze = tdlab.load("t-maze", length=1)
    best = tdlab.solve(maze, memory=3)
    assert route_of(maze, best.policy).ends


def test_only_grids_that_fit_have_arrows():
    assert route_blocks(tdlab.load("tiny"), {"": np.zeros(4, np.int64)}) == []
    assert route_blocks(tdlab.load("cliff-walking", width=200), {"": np.zeros(800, np.int64)}) == []
