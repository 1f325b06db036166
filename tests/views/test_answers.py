import re

import numpy as np
import pandas as pd
import pytest

import tdlab
from tdlab.experiments.statistics import surely_behind
from tdlab.views.reports.exact_report import evaluation_report, rollouts_report
from tdlab.views.style import PALETTE, new_figure, strokes

LOOP = {0: {"low": [(1, 0, 1)], "high": [(1, 0, 2)]}}
TIMID = tdlab.Sarsa(alpha=0.1, epsilon=0.01)


def axes():
    return new_figure().add_subplot()


def test_a_problem_without_an_end_is_ranked_and_drawn_by_reward_per_step():
    model = tdlab.load(LOOP, gamma=1)
    result = tdlab.train(model, TIMID, steps=1000, runs=4, seed=6, checkpoints=2)
    rates = [2 if q[0, 1] > q[0, 0] else 1 for q in result.q]
    assert (rates[0], max(rates)) == (1, 2)
    assert result.scores().tolist() == result.checkpoint_scores()[:, -1].tolist() == rates
    assert np.isposinf(result.scores("value")).all()
    assert rates[result.best_run()] == rates[result.best_run("value")] == 2
    greedy = result.report().to_dict()["learned_policies"]["policies"][0]
    assert (greedy["median"], greedy["exact_best"]) == (np.median(rates), 2)
    curve, line = tdlab.plot.greedy_value_curves(result, ax=axes()).lines
    assert (curve.get_ydata()[-1], line.get_ydata()[0]) == (np.median(rates), 2)

    sweep = tdlab.compare(model, [TIMID], steps=1000, runs=4, seed=6, checkpoints=2)
    assert sweep.scores("greedy").tolist() == [rates]
    assert (sweep.greedy_best[0], sweep.optimal_share[0]) == (2, rates.count(2) / 4)
    assert sweep.exploring_best[0] == pytest.approx(1.995)
    for report in (result.report(), sweep.report()):
        assert "a step" in report.answer
        assert " inf" not in repr(report).replace("infinite", "")


def test_where_play_comes_to_rest_values_stay_finite_and_rank_the_runs():
    model = tdlab.load({0: {"a": [(1, 1, 1)], "b": [(1, 1, 5)]}, 1: {"a": [(1, 1, 0)]}}, gamma=1)
    assert set(tdlab.train(model, TIMID, steps=100, runs=8, seed=0).scores()) <= {1, 5}


def test_each_report_opens_with_its_answer():
    agent = tdlab.QLearning(alpha=0.5, epsilon=0.1)
    trained = tdlab.train("cliff-walking", agent, episodes=500, seed=0).report()
    careful = tdlab.solve("cliff-walking", epsilon=0.1)
    for report, words in [
        (trained, "The greedy policy is worth -13, which matches the optimum; while exploring,"),
        (careful.report(), "at ε = 0.1 is worth -20.7077."),
        (
            evaluation_report(tdlab.evaluate("cliff-walking", careful.actions)),
            "2 (15.4%) short of the optimum",
        ),
        (tdlab.solve("S#G").report(), "The goal cannot be reached"),
        (tdlab.solve("FrozenLake-v1", gamma=1).report(), "within the time limit of 100 steps"),
    ]:
        assert words in report.answer == report.to_dict()["answer"]
        assert " ".join(repr(report).split("\n\n")[0].split("\n")[1:]) == report.answer
        assert report._repr_html_().index('class="answer"') < report._repr_html_().index("<h3")


def test_a_comparison_names_its_winner_and_those_level_with_it(tmp_path):
    agents = {"off": tdlab.QLearning(), "on": tdlab.ExpectedSarsa(), "twin": tdlab.ExpectedSarsa()}
    found = tdlab.compare("cliff-walking", agents, alpha=0.5, epsilon=0.1, episodes=200, seed=0)
    report = found.report(routes=False)
    assert report.answer.startswith("on leads with a final return per episode of -2")
    assert "; twin cannot be told from it;" in report.answer
    rows = report.to_dict()["while_exploring"]["table"]
    assert [(row["agent"], row["standing"]) for row in rows] == [
        *[("on", "best"), ("twin", "level"), ("off", "behind")]
    ]
    assert found.notes == ()
    found.plot(tmp_path / "figure.svg")
    with pytest.raises(tdlab.InputError, match="exists"):
        found.plot(tmp_path / "figure.svg")


@pytest.mark.parametrize("disasters", [0, 0.2])
def test_among_equals_a_given_setting_is_seldom_called_behind_the_lucky_leader(disasters):
    random, trials = np.random.default_rng(0), 400
    scores = np.where(
        random.random((trials, 20, 30)) < disasters, -np.inf, random.normal(size=(trials, 20, 30))
    )
    wrong = [surely_behind(runs[np.median(runs, axis=1).argmax()], runs, 19)[0] for runs in scores]
    assert np.mean(wrong) < 0.025 + 3 * (0.025 / trials) ** 0.5
    assert surely_behind(np.nan_to_num(scores[0, 0], neginf=0) + 9, scores[0], 19).all()


def test_a_method_without_a_known_fixed_point_is_still_scored_exactly(monkeypatch):
    monkeypatch.setattr("tdlab.learning.scoring.reference_values.limit_of", lambda *_, **__: None)
    options = {"episodes": 50, "runs": 2, "seed": 0, "checkpoints": 2}
    result, sweep = tdlab.train("tiny", TIMID, **options), tdlab.compare("tiny", [TIMID], **options)
    assert result.report().to_dict()["exact"]
    assert not any("Error" in ax.get_title("left") for ax in result.plot().axes)
    assert sweep.scores("greedy")[0].tolist() == result.scores().tolist()
    for chart in (sweep.plot_errors, lambda: tdlab.plot.error_curves(result)):
        with pytest.raises(tdlab.InputError, match="no one exact table"):
            chart()


def test_methods_of_the_users_own_get_colours_of_their_own():
    colours = [stroke.colour for stroke in strokes(["mine", "sarsa", "yours"])]
    assert len(set(colours)) == 3
    assert [stroke.colour for stroke in strokes(["mine"] * 3)] == list(PALETTE[:3])


def test_where_the_user_gave_costs_reports_and_figures_speak_of_costs():
    table = {"state": ["ok", "ok"], "action": ["fix", "run"], "next_state": ["ok", "ok"], "cost": [3, 2]}
    model = tdlab.load(pd.DataFrame(table), gamma=0.5)
    options = {"steps": 2000, "runs": 2, "seed": 0}
    result, sweep = tdlab.train(model, TIMID, **options), tdlab.compare(model, [TIMID], **options)
    fixing = evaluation_report(tdlab.evaluate(model, [0]))
    assert fixing.answer == "The policy costs 6, which is 2 (50%) above the optimum (4)."
    assert fixing.to_dict()["scores"]["value"] == -6
    for report in (tdlab.solve(model).report(), result.report(), sweep.report(), fixing):
        text = repr(report).partition("\nNotes")[0]
        assert "cost" in report.answer
        assert not re.search(r"\s-\d|value|reward|return|worth", text, re.IGNORECASE)
    for ax in (tdlab.plot.learning_curves(result, ax=axes()), sweep.plot_curves(ax=axes())):
        assert ax.get_ylabel().startswith("Cost per step")
        assert all(2 <= line.get_ydata()[-1] <= 3 for line in ax.lines)
    assert tdlab.plot.value_map(tdlab.solve(model), ax=axes()).lines[0].get_xdata() == pytest.approx([4])


def test_nothing_wins_where_no_episode_ends():
    found = tdlab.compare("cliff-walking", alpha=0.5, epsilon=0.1, steps=10, runs=2, seed=0)
    assert re.match("Nothing wins.*reward_per_step", found.report(routes=False).answer)


def test_endless_play_without_a_model_is_evaluated_per_step():
    played = tdlab.evaluate(LOOP, lambda state: "high", gamma=1, exact=False, episodes=2, seed=0)
    assert "ends no episode in 10,000 steps, and earns 2 a step" in rollouts_report(played).answer
    played = tdlab.evaluate(LOOP, lambda state: "high", gamma=1, horizon=7, exact=False, episodes=2, seed=0)
    assert "is worth 14" in rollouts_report(played).answer


def test_a_log_of_costs_is_reported_in_costs_throughout():
    import pandas as pd

    log = pd.DataFrame({"state": ["a"] * 40, "action": "wait", "cost": [2, 4] * 20, "terminated": True})
    report = tdlab.learn_from_log(log, 0.9).report()
    assert "costs 3 " in report.answer
    assert "-3" not in str(report)
    assert report.to_dict()["estimate"]["value"] == pytest.approx(-3)
