from functools import partial

import matplotlib as mpl
import numpy as np
import pytest
from scipy import stats

import tdlab
from tdlab import InputError, plot
from tdlab.agents.features.tile_coder import TileCoder
from tdlab.views.style import METHOD_COLOURS, new_figure, strokes


@pytest.fixture(scope="module")
def result():
    agent = tdlab.Sarsa(alpha=0.5, epsilon=0.1)
    return tdlab.train("cliff-walking", agent, episodes=100, runs=9, seed=0, checkpoints=5)


@pytest.fixture
def ax():
    return new_figure().add_subplot()


def levels(ax):
    return {line.get_label(): line.get_ydata()[0] for line in ax.lines[1:]}


def test_a_learning_curve_has_the_mean_its_interval_and_the_exact_lines(result, ax):
    assert plot.learning_curves(result, ax=ax) is ax
    np.testing.assert_allclose(ax.lines[0].get_ydata(), result.returns.mean(axis=0))
    assert mpl.colors.same_color(ax.lines[0].get_color(), METHOD_COLOURS["sarsa"])
    band = ax.collections[0].get_paths()[0].vertices
    expected = stats.ttest_1samp(result.returns[:, -1], 0).confidence_interval()
    np.testing.assert_allclose(np.unique(band[band[:, 0] == 100, 1]), expected)
    assert list(levels(ax).values()) == pytest.approx([-13, -20.7077], abs=1e-4)
    assert all("10,000 steps" in label for label in levels(ax))


def test_exact_lines_keep_to_the_curves_time_limit_and_discount():
    problem = tdlab.load("cliff-walking", gamma=0.9)
    short = tdlab.train(problem, tdlab.Sarsa(alpha=0.5, epsilon=0.1), episodes=5, max_steps=4, seed=0)
    for curve, value in [("returns", -4), ("discounted_returns", -3.439), ("lengths", 4)]:
        drawn = plot.learning_curves(short, curve, ax=new_figure().add_subplot())
        assert next(iter(levels(drawn).values())) == pytest.approx(value)


def test_only_early_disasters_are_cut_and_the_axis_says_so():
    calm = np.linspace(-30, -20, 100)
    for y, cut in [(calm, False), (np.r_[-2000, calm], True), (np.r_[calm, -2000], False)]:
        ax = plot.draw_curves([plot.Curve(np.arange(len(y)), y)], ax=new_figure().add_subplot())
        assert (ax.get_ylim()[0] > y.min()) == ("-2,000" in ax.get_ylabel()) == cut


def test_an_infinite_band_runs_off_the_axis(ax):
    plot.draw_curves([plot.Curve([1, 2], [0, 1], [-np.inf, 0.5], [1, 2])], ax=ax)
    assert ax.collections[0].get_paths()[0].vertices[:, 1].min() == ax.get_ylim()[0]


def test_checkpoints_are_drawn_against_the_exact_answers(result):
    values = plot.greedy_value_curves(result, ax=new_figure().add_subplot())
    assert values.lines[0].get_ydata()[-1] == np.median(result.scores())
    assert levels(values) == {"optimal policy: -13": -13}
    errors = plot.error_curves(result, ax=new_figure().add_subplot())
    expected = result.errors(tdlab.solve("cliff-walking", epsilon=0.1)).mean()
    assert errors.lines[0].get_ydata()[-1] == pytest.approx(expected)


def test_several_results_are_labelled_by_what_differs(result, ax):
    other = tdlab.train("cliff-walking", tdlab.Sarsa(alpha=0.25, epsilon=0.1), episodes=100, seed=0)
    plot.learning_curves([result, other], exact=False, ax=ax)
    assert [line.get_label() for line in ax.lines] == ["SARSA, alpha=0.5", "SARSA, alpha=0.25"]
    assert len(set(strokes(["sarsa"] * 6))) == 6


def test_maps_put_each_state_in_its_cell(result):
    best = tdlab.solve("cliff-walking")
    ax = plot.routes(best, ax=new_figure().add_subplot())
    np.testing.assert_array_equal(ax.images[1].get_array()[:3], best.v.reshape(4, 12)[:3])
    assert ax.lines[0].get_xydata().tolist() == [[0, 3], *([x, 2] for x in range(12)), [11, 3]]
    visits = plot.visit_map(result, run=2, ax=new_figure().add_subplot())
    assert visits.images[1].get_array().sum() == result.steps[2]
    learned = plot.value_map(result, run=1, ax=new_figure().add_subplot())
    np.testing.assert_allclose(learned.images[1].get_array()[2], result.q[1, 24:36].max(axis=1))


def test_a_policy_map_shows_ties(ax):
    plot.policy_map(tdlab.solve("S.\n.G"), ax=ax)
    arrows = [
        arrow for q in ax.collections[-2:] for arrow in zip(q.X, q.Y, np.sign(q.U), np.sign(q.V), strict=True)
    ]
    assert sorted(arrows) == [(0, 0, 0, 1), (0, 0, 1, 0), (0, 1, 1, 0), (1, 0, 0, 1)]


def test_a_value_surface_runs_along_the_right_axes(ax):
    coder = TileCoder((0.0, 10.0), (1.0, 20.0), 1, 2, range(1))
    weights = np.zeros((len(coder), 1))
    weights[coder.active_rows([[0.9, 11.0]])] = 7
    plot.value_surface(tdlab.TilePolicy(coder, weights), ax=ax)
    heights = ax.collections[0].get_array()
    assert (heights[0, -1], heights[-1, 0]) == (7, 0)


@pytest.mark.parametrize(("suffix", "start"), [("png", b"\x89PNG"), ("SVG", b"<?xml"), ("pdf", b"%PDF")])
def test_saving_is_repeatable_and_leaves_settings_alone(tmp_path, suffix, start):
    before, path = dict(mpl.rcParams), tmp_path / f"figure.{suffix}"
    outcomes = {r"$\nosuch$": {"a": [(1.0, "_b", 1.0, False)]}, "_b": {"a": [(1.0, "_b", 0.0, True)]}}
    best = tdlab.solve(tdlab.load(outcomes, gamma=0.9))
    best.plot(path)
    first = path.read_bytes()
    best.plot(path, overwrite=True)
    assert first.startswith(start)
    assert path.read_bytes() == first
    assert list(tmp_path.iterdir()) == [path]
    assert {**mpl.rcParams, "backend": None} == {**before, "backend": None}


def test_a_results_figure_has_a_panel_for_each_thing_it_holds(result, tmp_path):
    assert len(result.plot(tmp_path / "result.png").axes) == 5


def test_what_cannot_be_drawn_is_refused(result, ax):
    with pytest.raises(InputError, match="not a grid"):
        plot.routes(tdlab.solve("tiny"), ax=ax)
    with pytest.raises(InputError, match="one for each of 48"):
        plot.heat_map(result.problem, [1, 2], ax=ax)
    with pytest.raises(InputError, match="two continuous"):
        plot.value_surface(result, ax=ax)
    with pytest.raises(InputError, match=r"\.png"):
        result.plot("figure.csv")


def test_softmax_sarsa_is_not_held_against_the_optimal_table():
    options = {"steps": 100, "seed": 0, "checkpoints": 2}
    warm = tdlab.train("tiny", tdlab.Sarsa(temperature=1), **options)
    with pytest.raises(InputError, match="temperature that stays above 0"):
        plot.error_curves(warm)
    assert "Error against the exact table" not in [ax.get_title("left") for ax in warm.plot().axes]
    cooled = tdlab.train("tiny", tdlab.Sarsa(temperature=tdlab.Linear(1, 0)), **options)
    assert "Error against the exact table" in [ax.get_title("left") for ax in cooled.plot().axes]


def test_a_figure_replaces_a_file_only_when_asked(tmp_path):
    solution, path = tdlab.solve("tiny"), tmp_path / "figure.svg"
    path.write_text("a poster")
    for draw in (solution.plot, partial(plot.save_figure, new_figure())):
        with pytest.raises(InputError, match="overwrite=True"):
            draw(path)
    assert path.read_text() == "a poster"
    solution.plot(path, overwrite=True)
    assert "<svg" in path.read_text()
