import html
import json
import re

import numpy as np
import pytest

import tdlab
from tdlab.views.reports.comparison_page import python_call
from tdlab.views.style import new_figure
from tests.experiments.cliffs import bits, sweep


@pytest.fixture(scope="module")
def swept():
    return sweep(alpha=[0.5, 0.2], epsilon=[0.1, 0.3], runs=10, checkpoints=4)


@pytest.fixture
def ax():
    return new_figure().add_subplot()


def test_the_report_gives_the_winners_and_says_when_intervals_are_doubtful(swept):
    report = swept.report()
    content, order = json.loads(report.to_json()), swept.winners.ranking()
    assert [row["agent"] for row in content["winners"]["table"]] == [
        swept.winners.labels[row] for row in order
    ]
    fresh = [row["fresh_runs"]["mean"] for row in content["winners"]["table"]]
    assert fresh == sorted(swept.winners.statistics("final").mean, reverse=True)
    assert [row["final_mean"] for row in content["table"]] == swept.table()["final_mean"].tolist()
    assert "There are only 10 runs" in repr(report)
    assert "Exact optimum (13 steps)" in repr(report)
    assert "<table" in swept._repr_html_()


def test_sensitivity_has_a_line_for_each_combination_of_the_rest(swept, ax):
    assert swept.plot_sensitivity("alpha", "early", ax=ax) is ax
    line = next(line for line in ax.lines if line.get_label() == "Q-learning, epsilon=0.3")
    rows = swept.table().query("method == 'q-learning' and epsilon == 0.3").sort_values("alpha")
    np.testing.assert_array_equal(line.get_xydata(), rows[["alpha", "early_mean"]])


def test_too_many_lines_give_way_to_the_best_of_the_rest(ax):
    found = sweep(epsilon=np.linspace(0.01, 0.3, 25), runs=2, episodes=10)
    line = found.plot_sensitivity("alpha", exact=False, ax=ax).lines[0]
    best = found.table().query("method == 'sarsa'").groupby("alpha")["final_mean"].max()
    assert (line.get_label(), line.get_ydata().tolist()) == ("SARSA, best epsilon", best.tolist())
    assert "These are the best 40" in repr(found)


def test_curves_have_the_exact_lines_of_the_settings_shown(swept, ax):
    curve, *levels = swept.plot_curves(["SARSA, alpha=0.5, epsilon=0.3"], ax=ax).lines
    np.testing.assert_array_equal(curve.get_ydata(), swept.measured.curves.mean[1])
    assert [level.get_ydata()[0] for level in levels] == pytest.approx([-13, -38.89688997])


def test_charts_over_time_draw_the_checkpoints(swept):
    errors = swept.plot_errors(5, ax=new_figure().add_subplot()).lines[0]
    np.testing.assert_allclose(errors.get_ydata(), swept.measured.columns["error_over_time"][5].mean(axis=0))
    curve, optimum = swept.plot_greedy_values(4, ax=new_figure().add_subplot()).lines
    assert curve.get_xdata().tolist() == [25, 50, 75, 100]
    assert curve.get_ydata()[-1] == swept.statistics("greedy").median[4]
    assert optimum.get_ydata()[0] == -13


def test_a_chart_without_its_data_says_what_to_ask_for(swept, ax):
    plain = sweep(alpha=0.5, runs=2)
    for chart, message in [
        (plain.plot_errors, "checkpoints=20"),
        (plain.plot_sensitivity, "nothing was swept"),
        (lambda ax: swept.plot_sensitivity("lam", ax=ax), "lam was not swept"),
        (lambda ax: swept.plot_curves("nobody", ax=ax), "no setting 'nobody'"),
    ]:
        with pytest.raises(tdlab.InputError, match=message):
            chart(ax=ax)


def test_the_call_on_the_page_reproduces_the_comparison(swept):
    assert bits(eval(python_call(swept))) == bits(swept)


def test_the_page_stands_alone_and_keeps_text_as_text(tmp_path):
    name = '"><script>alert($x^$)</script>'
    found = tdlab.compare("cliff-walking", {name: "sarsa"}, alpha=0.5, epsilon=0.1, episodes=9, checkpoints=2)
    found.save_report(tmp_path / "page.html")
    page = (tmp_path / "page.html").read_text(encoding="utf-8")
    assert "<script" not in page
    assert name in html.unescape(page)
    assert re.findall(r'(?:src|href)="(.{5})', page) == ["data:"] * 4
    with pytest.raises(tdlab.InputError, match="exists"):
        found.save_report(tmp_path / "page.html")
