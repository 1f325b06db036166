import numpy as np
import pytest
from scipy import stats

import tdlab
from tdlab.learning.scoring.scorecard import Scorecard
from tdlab.views.reports.policy_section import policy_section

AGENT = tdlab.Sarsa(alpha=0.5, epsilon=0.1)


def test_the_report_agrees_with_evaluating_each_run():
    result = tdlab.train("cliff-walking", AGENT, episodes=500, runs=21, seed=0)
    report = result.report().to_dict()
    greedy, exploring = report["learned_policies"]["policies"]
    values = np.array([tdlab.evaluate(result.problem, result.policy(run)).value for run in range(21)])
    assert (greedy["median"], greedy["exact_best"]) == (np.median(values), -13)
    assert greedy["may_never_end"] == np.isinf(values).mean() > 0
    assert greedy["median_gap"] == -13 - np.median(values)
    values = [tdlab.evaluate(result.problem, result.policy(run, 0.1)).value for run in range(21)]
    assert exploring["median"] == pytest.approx(np.median(values))
    assert exploring["exact_best"] == pytest.approx(-20.7077, abs=1e-4)

    late, samples = report["while_learning"]["periods"][0]["return"], result.returns[:, -50:].mean(axis=1)
    assert (late["low"], late["high"]) == pytest.approx(stats.ttest_1samp(samples, 0).confidence_interval())
    assert "<table" in result._repr_html_()


def test_under_a_budget_of_steps_each_episode_counts_once():
    result = tdlab.train("cliff-walking", AGENT, steps=20_000, seed=0)
    whole = result.report().to_dict()["while_learning"]["periods"][1]
    assert whole["episode_length"]["mean"] == pytest.approx(20_000 / result.episodes[0], rel=0.01)


def test_hidden_state_is_held_against_the_best_deterministic_and_the_full_state():
    result = tdlab.train("four-by-three", AGENT, steps=20_000, runs=3, seed=0)
    learned = result.report().to_dict()["learned_policies"]
    values = {row["policy"]: row["value"] for row in learned["policies"]}
    assert values["best run"] == result.scores().max()
    assert values["fully observed optimum"] == tdlab.solve(result.problem.fully_observed()).value
    assert (
        values["best deterministic"] <= learned["search"]["upper_bound"] <= values["fully observed optimum"]
    )


def test_a_huge_model_is_sampled_and_the_report_says_so(monkeypatch):
    monkeypatch.setattr(
        "tdlab.learning.scoring.reference_values.solve", lambda *_: pytest.fail("it was solved")
    )
    problem = tdlab.load("cliff-walking", height=400, width=400)
    report = tdlab.train(problem, AGENT, steps=1_000, max_steps=50, seed=0).report()
    assert report.to_dict()["learned_policies"]["policies"][0]["cut_short"] == 1
    assert "--exact" in repr(report)


@pytest.mark.parametrize("budget", [{"steps": 3_000}, {"episodes": 50}])
def test_default_schedules_leave_one_policy_and_no_conditions(budget):
    report = tdlab.train("cliff-walking", runs=4, seed=0, **budget).report().to_dict()
    assert [row["policy"] for row in report["learned_policies"]["policies"]] == ["greedy"]
    assert report["convergence"] == []


def test_a_schedule_is_scored_at_its_end_by_training_and_by_compare():
    agent = tdlab.Sarsa(alpha=0.5, epsilon=tdlab.Linear(0.3, 0.1))
    result = tdlab.train("cliff-walking", agent, episodes=50, runs=3, seed=0)
    values = [tdlab.evaluate(result.problem, result.policy(run, 0.1)).value for run in range(3)]
    exploring = result.report().to_dict()["learned_policies"]["policies"][1]
    assert exploring["median"] == pytest.approx(np.median(values))
    assert exploring["exact_best"] == pytest.approx(-20.7077, abs=1e-4)
    compared = tdlab.compare("cliff-walking", [agent, "sarsa"], episodes=50, runs=3, seed=0)
    assert compared.last_epsilon.tolist() == [0.1, 0]
    assert compared.scores("exploring")[0] == pytest.approx(values)


def test_a_goal_that_cannot_be_reached_is_the_answer(tmp_path):
    (tmp_path / "walled.map").write_text("S#G\n")
    report = tdlab.train(tmp_path / "walled.map", AGENT, steps=100, seed=0).report().to_dict()
    greedy = report["learned_policies"]["policies"][0]
    assert (greedy["exact_best"], greedy["runs_optimal"], greedy["median_gap"]) == (-1, 1, 0)
    assert report["answer"].startswith("The goal cannot be reached")
    assert report["convergence"]["robbins_monro"]["verdict"] == "violated"


def test_a_memory_too_long_to_evaluate_is_sampled(monkeypatch):
    def refuse(*_):
        raise tdlab.InputError("too many links")

    monkeypatch.setattr("tdlab.learning.scoring.score_runs.product_mdp", refuse)
    assert not tdlab.train("cliff-walking", AGENT, steps=100, seed=0).report().to_dict()["exact"]


def test_rollouts_stop_although_episodes_need_not(tmp_path):
    result = tdlab.train("cliff-walking", AGENT, steps=100, max_steps=10**15, seed=0)
    result.plot(tmp_path / "curve.svg")
    assert "at most 10,000 steps" in " ".join(repr(result.report(exact=False)).split())


def test_where_play_never_ends_rollouts_give_the_reward_per_step():
    result = tdlab.train("four-by-three", AGENT, steps=20_000, runs=3, seed=0)
    greedy = result.report(exact=False).to_dict()["learned_policies"]["policies"][0]
    assert list(greedy) == ["policy", "reward_per_step", "discounted"]
    played = result.rollouts(5, horizon=1_000)
    assert greedy["reward_per_step"]["mean"] == pytest.approx(played.returns.mean() / 1_000)


def test_a_prediction_is_held_against_the_value_at_the_agent_s_discount():
    uniform = np.full((4, 2), 0.5)
    report = tdlab.train("tiny", tdlab.Sarsa(gamma=0.5), policy=uniform, steps=200_000, seed=0).report()
    found = report.to_dict()
    assert found["prediction"]["exact_value"] == pytest.approx(tdlab.evaluate("tiny", uniform, 0.5).value)
    assert found["prediction"]["learned_value"]["mean"] == pytest.approx(3 / 7, abs=0.01)
    assert "exact value at the start, γ = 0.5" in repr(report)
    assert found["settings"]["agent_gamma"] == 0.5
    assert not found["convergence"], "the default step size needs no warning"


@pytest.mark.parametrize("problem", ["cliff-walking", "sutton-maze", "mountain-car"])
def test_runs_that_an_interruption_left_untrained_are_not_scored(problem):
    options = {"agent": tdlab.Sarsa(alpha=0.5, epsilon=0.1), "episodes": 200, "seed": 0}
    whole, broken = tdlab.train(problem, runs=3, **options), tdlab.train(problem, runs=9, **options)
    broken.batch.table[3:] = 0
    broken.batch.records["steps"][3:] = broken.batch.records["episodes"][3:] = 0
    ours, theirs = (Scorecard(result) for result in (broken, whole))
    assert ours.shown_run == theirs.shown_run
    if ours.exact:
        assert policy_section(ours)[1].blocks[0] == policy_section(theirs)[1].blocks[0]
    assert broken.report().sections[1] == whole.report().sections[1]
    assert broken.best_run() == whole.best_run()
    assert "the runs that got furthest: 3 of 9" in broken.notes[-1]


def test_a_run_that_diverged_does_not_push_out_those_that_were_interrupted():
    result = tdlab.train("tiny", episodes=100, runs=4, seed=0)
    records = result.batch.records
    records["episodes"], records["steps"][3], records["diverged"][0] = [20, 50, 50, 0], 0, True
    assert result.furthest.tolist() == [True, True, True, False]
    assert Scorecard(result).ranking[-1] == 0
