import numpy as np
import pandas as pd
import pytest
from scipy import stats

import tdlab
from tdlab.experiments import run_shard
from tdlab.experiments.statistics import summarise
from tests.experiments.cliffs import Corridor, sweep


@pytest.fixture(scope="module")
def swept():
    return sweep()


@pytest.fixture(scope="module")
def trained():
    """The second setting of `swept`, and as many runs again."""
    return tdlab.train("cliff-walking", tdlab.Sarsa(alpha=0.5, epsilon=0.1), episodes=100, runs=2000, seed=7)


def test_each_run_is_the_one_that_train_gives(swept, trained):
    returns = trained.returns[:1000]
    for score, part in {"early": returns[:, :10], "final": returns[:, -10:], "overall": returns}.items():
        np.testing.assert_array_equal(swept.scores(score)[1], part.mean(axis=1))
    np.testing.assert_array_equal(swept.result(1).q, trained.q[:1000])
    np.testing.assert_array_equal(swept.result("SARSA, alpha=0.5", run=12).q[0], trained.q[12])


def test_scoring_each_route_once_gives_the_scores_of_whole_policies(swept, trained):
    np.testing.assert_allclose(swept.scores("greedy")[1], trained.scores()[:1000])
    np.testing.assert_allclose(swept.scores("exploring")[1], trained.scores(exploring=True)[:1000])
    never_ends = trained.scores("ending_chance")[:1000] < 1
    np.testing.assert_array_equal(swept.measured.columns["never_ends"][1], never_ends)


def test_the_joined_curve_is_that_of_all_runs(swept, trained):
    curve = swept.curve_table().query("agent == 'SARSA, alpha=0.5'")
    low, high = stats.ttest_1samp(trained.returns[:1000], 0).confidence_interval()
    np.testing.assert_allclose(curve[["ci_low", "ci_high"]].T, [low, high])
    assert curve["episodes"].tolist() == list(range(1, 101))


def test_differences_are_paired_by_run(swept):
    row, scores = swept.differences("early").iloc[1], swept.scores("early")
    assert (row["agent"], row["minus"]) == ("Q-learning, alpha=0.5", "SARSA, alpha=0.5")
    paired = stats.ttest_rel(scores[3], scores[1]).confidence_interval()
    assert (row["ci_low"], row["ci_high"]) == pytest.approx(paired)
    assert swept.differences("greedy", against=2)["runs"].tolist() == [1000] * 3


def test_winners_are_measured_on_runs_that_did_not_pick_them(swept, trained):
    means = swept.statistics("final").mean
    best = [means[:2].argmax(), 2 + means[2:].argmax()]
    assert swept.winners.labels == [swept.labels[row] for row in best]
    by_early = swept.retest("early")
    assert by_early.labels[0] == "SARSA, alpha=0.5"
    np.testing.assert_array_equal(by_early.scores("overall")[0], trained.returns[1000:].mean(axis=1))


def test_the_known_figures_of_the_cliff():
    settings = {"alpha": 0.5, "epsilon": 0.1, "episodes": 500, "max_steps": 1000, "runs": 1000, "seed": 0}
    table = tdlab.compare("cliff-walking", **settings).table()
    standard_error = table["final_sd"] * np.sqrt(1 / 1000 + 1 / 2000)
    assert (abs(table["final_mean"] - [-26.6, -20.8, -49.8]) < 4 * standard_error + 0.05).all()
    assert table["greedy_median"].tolist() == [-17, -15, -13]
    assert table["greedy_best"].tolist() == [-13] * 3
    assert table["exploring_best"].tolist() == pytest.approx([-20.7076774] * 3)
    assert table["optimal_share"].tolist() == [0, 0, 1]
    assert table["never_ends_share"][0] == pytest.approx(0.18, abs=4 * np.sqrt(0.18 * 0.82 / 1000))
    assert np.isnan(table["greedy_mean"][0])


def test_intervals_of_real_runs_cover_their_mean():
    found = tdlab.compare(
        "cliff-walking", "q-learning", alpha=0.5, epsilon=0.1, episodes=50, runs=50_000, seed=1
    )
    scores = found.scores("overall")[0]
    hundreds = summarise(scores.reshape(500, 100))
    covered = (hundreds.low <= scores.mean()) & (scores.mean() <= hundreds.high)
    assert abs(covered.mean() - 0.95) < 4 * np.sqrt(0.95 * 0.05 / 500)
    assert found.statistics("exploring").runs.tolist() == [run_shard.EXPLORING_RUNS]


@pytest.mark.parametrize("measure", ["return", "reward_per_step"])
def test_a_budget_of_steps_weighs_each_episode_alike(measure):
    agent, options = (
        tdlab.Sarsa(alpha=0.5, epsilon=0.1),
        {"steps": 5000, "runs": 8, "seed": 2, "max_steps": 40},
    )
    found = tdlab.compare("cliff-walking", agent, measure=measure, **options)
    result = tdlab.train("cliff-walking", agent, **options)
    if measure == "return":
        expected = result.batch.curves[:, 0].sum(axis=1) / result.episodes
    else:
        expected = result.reward_per_step.mean(axis=1)
    np.testing.assert_allclose(found.scores("overall")[0], expected)
    assert found.table()["cut_episodes"][0] == result.cut_episodes.sum() > 0


def test_a_long_curve_is_thinned_to_means():
    found = sweep(alpha=0.5, episodes=3000, runs=3)
    returns = found.result(0).returns
    np.testing.assert_allclose(found.measured.curves.mean[0], returns.reshape(3, 1000, 3).mean(axis=(0, 2)))
    assert found.times[[0, -1]].tolist() == [3, 3000]


def test_checkpoints_are_scored_against_the_table_that_each_method_tends_to():
    found = sweep(alpha=0.5, runs=6, checkpoints=[0, 20, 100])
    for row, epsilon in enumerate([0.1, 0]):
        result, kept = found.result(row), found.measured.columns
        errors = result.errors(tdlab.solve("cliff-walking", epsilon), "rms", at_checkpoints=True)
        np.testing.assert_allclose(kept["error_over_time"][row], errors)
        np.testing.assert_allclose(kept["greedy_over_time"][row], result.checkpoint_scores())


def test_a_run_that_diverges_is_counted_and_ranks_last():
    found = tdlab.compare(
        "cliff-walking",
        "sarsa",
        alpha=[1, 0.01],
        lam=1,
        trace="accumulating",
        epsilon=0.1,
        episodes=50,
        seed=0,
    )
    diverged = found.result(0).diverged
    assert found.table()["diverged_runs"][0] == diverged.sum() > 0
    assert (found.scores("final")[0][diverged] == -np.inf).all()
    assert np.isnan(found.statistics("final").mean[0])
    assert "diverged in" in repr(found)


def test_hidden_state_is_scored_for_each_memory():
    found = tdlab.compare(
        "shuttle", "sarsa", memory=[1, 2], alpha=0.05, epsilon=0.1, steps=20_000, runs=6, seed=0
    )
    assert found.conditions.measure == "reward_per_step"
    assert found.greedy_best[0] == pytest.approx(18.923360)
    for row in range(2):
        result = found.result(row)
        np.testing.assert_allclose(found.scores("greedy")[row], result.scores(), atol=1e-9)
        per_step = result.scores("reward_per_step")
        np.testing.assert_allclose(found.scores("greedy_reward_per_step")[row], per_step, atol=1e-9)
    assert "Best deterministic" in repr(found)


def test_a_live_environment_takes_any_agent():
    corridor = tdlab.load(Corridor, gamma=0.9)
    agents = [tdlab.Sarsa(n_step=3), tdlab.QLearning(double=True), tdlab.Sarsa(memory=2, temperature=0.1)]
    found = tdlab.compare(corridor, agents, alpha=0.3, episodes=40, runs=2, seed=3, max_steps=50)
    for row, agent in enumerate(found.agents):
        result = tdlab.train(corridor, agent, episodes=40, runs=2, seed=3, max_steps=50)
        np.testing.assert_allclose(found.scores("overall")[row], result.returns.mean(axis=1))
        np.testing.assert_allclose(found.scores("greedy")[row], result.scores())
    assert "greedy_best" not in found.table()
    assert "as there is no model" in repr(found)


def test_tiles_are_swept():
    found = tdlab.compare("mountain-car", "sarsa", lam=0.9, tiles=[4, 8], episodes=20, runs=2, seed=0)
    result = tdlab.train("mountain-car", tdlab.Sarsa(lam=0.9, tiles=8), episodes=20, runs=2, seed=0)
    np.testing.assert_array_equal(found.scores("overall")[1], result.returns.mean(axis=1))


def test_tables_are_tidy_and_csv_keeps_text_as_text(swept, tmp_path):
    runs = swept.run_table()
    assert len(runs) == 4000
    assert runs.groupby("agent", sort=False)["final"].mean().tolist() == pytest.approx(
        swept.table()["final_mean"]
    )
    assert swept.summary("early")["mean"].equals(swept.table()["early_mean"])
    named = tdlab.compare("cliff-walking", {"=1+1": "sarsa"}, alpha=0.5, epsilon=0.1, episodes=5)
    named.to_csv(tmp_path / "table.csv")
    assert pd.read_csv(tmp_path / "table.csv")["agent"][0] == "'=1+1"
    with pytest.raises(tdlab.InputError, match="exists"):
        named.to_csv(tmp_path / "table.csv")


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"runs": 0}, "runs is 0"),
        ({"runs": 10**13}, "would need"),
        ({"measure": "fun"}, "measure is 'fun'"),
        ({"pick_by": "luck"}, "no score 'luck'"),
        ({"executor": 4}, "executor is 4"),
        ({"tiles": 4}, "for continuous observations"),
    ],
)
def test_bad_input_is_refused_before_any_work(changes, message, tmp_path):
    with pytest.raises(tdlab.InputError, match=message):
        sweep(**changes, output=tmp_path / "kept")
    assert not (tmp_path / "kept").exists()
