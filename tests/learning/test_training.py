import _thread
import multiprocessing
import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import tdlab
from tdlab import InputError, Sarsa
from tdlab.learning import train
from tdlab.learning.budget import budget_for

AGENT = Sarsa(alpha=0.5, epsilon=0.1)
TRACED = Sarsa(alpha=0.5, epsilon=0.1, lam=0.9)


def cliff(agent=AGENT, **options):
    return tdlab.train("cliff-walking", agent, **{"seed": 1} | options)


def assert_same(one, other, runs=slice(None)):
    for name in ("q", "visits", "returns", "discounted_returns", "lengths", "reward_per_step", "steps"):
        np.testing.assert_array_equal(getattr(one, name)[runs], getattr(other, name)[runs], name)


@pytest.mark.parametrize("agent", [AGENT, TRACED], ids=repr)
@pytest.mark.parametrize("budget", [{"episodes": 50}, {"steps": 3001}], ids=str)
def test_a_run_depends_on_the_seed_and_its_number_alone(agent, budget):
    many = cliff(agent, runs=1000, threads=2, **budget)
    assert_same(many, cliff(agent, runs=1000, threads=1, **budget))
    assert_same(many, cliff(agent, runs=10, checkpoints=7, **budget), slice(10))
    assert len({table.tobytes() for table in many.q}) == 1000
    assert not np.array_equal(many.q[1], cliff(agent, seed=2, **budget).q[0])


def test_a_drawn_seed_is_reported_and_repeats_the_run():
    first = cliff(seed=None, episodes=5)
    assert_same(first, cliff(seed=first.seed, episodes=5))


def test_curves_by_episodes_add_up():
    result = cliff(episodes=40, runs=3, max_steps=60)
    assert (result.lengths.sum(axis=1) == result.steps).all()
    assert (result.visits.sum(axis=(1, 2)) == result.steps).all()
    assert result.lengths.max() == 60
    assert 0 < result.cut_episodes[0] <= (result.lengths[0] == 60).sum()
    assert "cut by a time limit (60 steps)" in " ".join(result.notes)


def test_curves_by_steps_are_binned_means_of_the_same_episodes():
    binned, plain = cliff(steps=5000), cliff(episodes=400)
    ends = plain.lengths[0].cumsum()
    for index in range(100):
        inside = (ends > 50 * index) & (ends <= 50 * (index + 1))
        expected = plain.returns[0, inside].mean() if inside.any() else np.nan
        assert binned.returns[0, index] == pytest.approx(expected, nan_ok=True)
    assert np.isnan(binned.returns).any()
    assert cliff(steps=10**6).returns.shape == (1, 100)


def test_scores_use_the_problems_discount_and_not_the_agents():
    loop = tdlab.from_dict({("here", "stay"): [(1.0, "here", 1.0, False)]}, gamma=0.5)
    result = tdlab.train(loop, Sarsa(alpha=0.5, epsilon=0.1, gamma=0.9), episodes=3000, max_steps=3)
    assert (result.returns == 3).all()
    assert (result.discounted_returns == 1.75).all()
    assert result.q[0, 0, 0] == pytest.approx(10)  # truncation keeps the bootstrap
    endless = tdlab.train(loop, AGENT, steps=20_000)
    assert (endless.reward_per_step == 1).all()
    assert endless.episodes == 0
    with pytest.raises(InputError, match="never ends an episode"):
        tdlab.train(loop, AGENT, episodes=1)


def test_outcomes_and_starts_are_drawn_with_their_probabilities():
    chances = np.array([0.5, 0.3, 0.15, 0.0499, 0.0001])
    table = {(state, 0): [(1.0, state, 0.0, True)] for state in range(1, 6)}
    table[0, 0] = [(chance, state + 1, 0.0, False) for state, chance in enumerate(chances)]
    model = tdlab.from_dict(table, gamma=1, start={0: 0.75, 1: 0.25})
    visits = tdlab.train(model, AGENT, episodes=10**6, seed=0).visits[0, :, 0]
    expected = {0: 0.75} | {
        state + 1: 0.75 * chance + 0.25 * (state == 0) for state, chance in enumerate(chances)
    }
    for state, count in zip(model.states, visits, strict=True):
        assert abs(count / 1e6 - expected[state]) < 4 * np.sqrt(expected[state] * (1 - expected[state]) / 1e6)


def test_illegal_pairs_are_never_taken_and_read_as_nan():
    table = {
        ("a", "x"): [(1.0, "b", 1.0, False)],
        ("b", "y"): [(1.0, "a", 0.0, True)],
        ("b", "x"): [(1.0, "a", 2.0, True)],
    }
    result = tdlab.train(
        tdlab.from_dict(table, gamma=1), Sarsa(alpha=0.5, epsilon=1, initial_q=5), episodes=200, seed=0
    )
    assert np.isnan(result.q[0]).tolist() == [[False, True], [False, False]]
    assert result.visits[0, 0].tolist() == [200, 0]
    assert result.q[0, 1] == pytest.approx([2, 0])


def test_divergence_is_reported_with_its_setting():
    result = cliff(Sarsa(alpha=1, epsilon=0.5, lam=1, trace="accumulating"), episodes=300, runs=4)
    assert result.diverged.all()
    assert result.finished
    assert np.isnan(result.returns[:, -1]).all()
    assert "diverged with alpha=1.0, lam=1 and accumulating traces" in " ".join(result.notes)


@pytest.mark.parametrize("agent", [TRACED, Sarsa(alpha="linear:0.1:0", epsilon="linear:0.1:0")], ids=repr)
def test_ctrl_c_keeps_the_work_and_resuming_changes_no_bit(agent):
    problem = tdlab.load("cliff-walking")
    job = {"steps": 10_000_000, "runs": 6, "checkpoints": 50}
    started = train.untrained(problem, agent, budget_for(problem, steps=job["steps"]), 6, 1, checkpoints=50)
    with pytest.raises(KeyboardInterrupt) as caught:
        train.finish(started, progress=lambda share: share > 0.1 and _thread.interrupt_main())
    partial = caught.value.result
    assert not partial.finished
    assert np.isnan(partial.returns[:, -1]).all()
    resumed, unbroken = tdlab.resume(partial), cliff(agent, **job)
    assert_same(resumed, unbroken)
    np.testing.assert_array_equal(resumed.checkpoints.values, unbroken.checkpoints.values)
    assert not partial.finished


def test_a_budget_can_be_extended():
    assert_same(tdlab.resume(cliff(TRACED, episodes=30), episodes=70), cliff(TRACED, episodes=70))
    assert_same(tdlab.resume(cliff(TRACED, steps=1000), steps=3000), cliff(TRACED, steps=3000))
    with pytest.raises(InputError, match="has fallen to 0"):
        tdlab.resume(cliff(Sarsa(alpha="linear:0.2:0"), steps=100), steps=200)
    assert tdlab.resume(cliff(Sarsa(), steps=100), steps=200).extended_from == (100,)
    with pytest.raises(InputError, match="larger total of episodes"):
        tdlab.resume(cliff(episodes=30), steps=100)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"episodes": 5, "steps": 5}, "give only one"),
        ({"episodes": 0}, "episodes is 0"),
        ({"runs": -1}, "runs is -1"),
        ({"seed": -1}, "seed is -1"),
        ({"threads": 0, "steps": 1}, "threads is 0"),
        ({"runs": 10**9, "episodes": 10**6}, r"would need [\d,.]+ GB"),
        ({"steps": 10, "checkpoints": [11]}, "a checkpoint is 11"),
        ({"agent": "sarza"}, "is not an agent"),
        ({"agent": Sarsa(initial_q=np.zeros((2, 2)))}, r"\(48, 4\)"),
        ({"agent": Sarsa(tilings=4)}, "tilings is for continuous"),
        ({"policy": np.full((48, 4), 0.25)}, "leave out epsilon"),
    ],
)
def test_bad_jobs_are_refused(options, message):
    with pytest.raises(InputError, match=message):
        cliff(**options)


def _table(seed):
    return cliff(seed=seed, episodes=20, runs=5).q


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_training_from_threads_and_after_a_fork():
    expected = [_table(seed) for seed in range(4)]
    with ThreadPoolExecutor(4) as pool:
        np.testing.assert_array_equal(list(pool.map(_table, range(4))), expected)
    context = multiprocessing.get_context("fork")
    receiver, sender = context.Pipe()
    child = context.Process(target=lambda: sender.send(_table(0)))
    child.start()
    assert receiver.poll(120)
    np.testing.assert_array_equal(receiver.recv(), expected[0])
    child.join()


def test_results_pickle():
    result = cliff(TRACED, steps=500)
    assert_same(tdlab.resume(pickle.loads(pickle.dumps(result)), steps=1000), cliff(TRACED, steps=1000))


def test_a_policy_to_follow_may_be_a_file(tmp_path):
    (tmp_path / "up.csv").write_text("state,action\n*,up\n")
    result = tdlab.train("cliff-walking", Sarsa(), policy=tmp_path / "up.csv", steps=10, seed=0)
    assert result.visits[0].sum(axis=0).tolist() == [10, 0, 0, 0]


def test_the_best_run_is_not_one_that_diverged():
    result = cliff(episodes=1, runs=3)
    assert np.isneginf(result.scores()).all()
    result.batch.records["diverged"][0] = True
    assert result.best_run() == 1


@pytest.mark.parametrize("way", ["epsilon", "temperature"])
def test_exploration_is_scored_as_its_schedule_stands_after_the_last_episode(way):
    agent = Sarsa(alpha=0.5, **{way: tdlab.Linear(1, 0.2, episodes=5)})
    result = tdlab.train("tiny", agent, episodes=5, seed=0)
    exact = tdlab.evaluate("tiny", result.policy(**{way: 0.2})).value
    assert result.scores(exploring=True) == pytest.approx([exact])
    played = result.rollouts(20_000, exploring=True).discounted_returns
    assert abs(played.mean() - exact) < 4 * played.std() / np.sqrt(played.size)
