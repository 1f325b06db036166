"""Settings that are left out are chosen by pilots. Truth is the exact solution, which pilots never see."""

import re

import gymnasium as gym
import numpy as np
import pytest

import tdlab
from tdlab import Sarsa, cli
from tdlab.learning.tuning.tune import Tuner

SMALL = {"steps": 100_000, "seed": 3}


def stock(shift=0.0, factor=1.0):
    """An inventory with lost sales, on which Q starting at 0 is far from every value."""

    def outcomes(level, order):
        held = min(level + order, 7)
        for wanted in range(5):
            sold = min(held, wanted)
            yield 0.2, held - sold, factor * (4 * sold - 2 * order - 3 * (order > 0) - 0.2 * held + shift)

    return tdlab.load(outcomes, gamma=0.99, start=0, actions=[0, 2, 4, 6])


def lock(length=25):
    """One action in four leads on. The others go back to the start, one of them with a small reward."""

    def outcomes(place, action):
        if action == (place * place + place // 3 + 1) % 4:
            yield 1.0, (place + 1) % length, 10.0 * (place == length - 1)
        else:
            yield 1.0, 0, 0.01 * (place == action == 0)

    return tdlab.load(outcomes, gamma=0.99, start=0, actions=[0, 1, 2, 3])


def gap(result):
    return tdlab.solve(result.problem).value - np.median(result.scores())


@pytest.fixture(scope="module")
def tuned():
    return tdlab.train(stock(), runs=3, **SMALL)


@pytest.mark.parametrize(("shift", "factor"), [(0, 1), (100, 1), (-100, 1), (0, 1e4)])
def test_the_level_and_the_unit_of_rewards_do_not_matter(shift, factor):
    result = tdlab.train(stock(shift, factor), steps=1_000_000, runs=3, seed=0)
    assert gap(result) / factor < 0.01 * tdlab.solve(stock()).value


def test_given_rates_get_no_help_and_the_report_says_what_would():
    result = tdlab.train(stock(100), Sarsa(alpha="linear:0.1:0", epsilon="linear:0.01:0"), runs=3, **SMALL)
    assert (result.tuning, result.agent.initial_q, result.agent.lam) == (None, 0, 0)
    assert gap(result) > 0.1 * tdlab.solve(stock()).value
    stuck = tdlab.train(lock(), Sarsa(alpha="linear:0.1:0"), **SMALL)
    assert "leave out α and ε" in stuck.report().to_dict()["progress"]["remedy"]


def test_a_reward_behind_many_unrewarding_choices_is_found():
    assert gap(tdlab.train(lock(), runs=3, seed=0)) == pytest.approx(0, abs=1e-9)


def test_the_choice_depends_on_the_seed_alone(tuned):
    alone = tdlab.train(stock(), threads=1, **SMALL)
    assert (alone.agent, alone.tuning) == (tuned.agent, tuned.tuning)
    np.testing.assert_array_equal(alone.q[0], tuned.q[0])


def test_the_reported_settings_repeat_the_result_with_no_pilots(tuned):
    call = tuned.report().to_dict()["settings"]["to_repeat"]
    again = eval(f"tdlab.train(stock(), {call}, runs=3)")
    assert again.tuning is None
    np.testing.assert_array_equal(again.q, tuned.q)


def test_a_zero_that_is_given_is_kept():
    agents = tdlab.compare(stock(), "sarsa", initial_q=[0, 5], runs=2, **SMALL).agents
    assert [agent.initial_q for agent in agents] == [0, 5]
    assert Sarsa(lam=0) != Sarsa()
    assert Sarsa(lam=0, alpha=0.1) == Sarsa(alpha=0.1)
    assert Sarsa(**Sarsa(lam=0).settings()).left_out == ("alpha", "epsilon", "initial_q")


def test_compare_agrees_with_train(tuned):
    found = tdlab.compare(stock(), "sarsa", runs=3, **SMALL)
    np.testing.assert_array_equal(found.result(0).q, tuned.q)
    np.testing.assert_allclose(found.scores("greedy")[0], tuned.scores())
    assert any(f"{tuned.tuning.steps:,} steps" in note for note in found.notes)
    by_default = tdlab.compare("cliff-walking", ["sarsa", "q-learning"], runs=2, seed=1)
    np.testing.assert_array_equal(
        by_default.result(1).q, tdlab.train("cliff-walking", "q-learning", runs=2, seed=1).q
    )


def test_the_search_is_in_proportion_to_the_budget(tuned):
    assert tdlab.train(stock(), steps=5000, seed=0).tuning is None
    assert tuned.tuning.steps < 20 * tuned.budget.steps
    easy = tdlab.train("cliff-walking", seed=0)
    assert easy.tuning.steps < 1.5 * easy.budget.steps
    assert easy.scores()[0] == -13


def test_a_default_training_is_saved_and_extended(tuned, tmp_path):
    tuned.save(tmp_path / "stock.tdlab")
    longer = tdlab.resume(tmp_path / "stock.tdlab", steps=1_000_000)
    assert (longer.tuning, longer.extended_from) == (tuned.tuning, (100_000,))
    assert not np.allclose(longer.q, tuned.q)  # α had fallen to 0
    assert longer.agent.alpha(500_000) > 0
    assert "to_repeat" not in longer.report().to_dict()["settings"]


def test_default_sarsa_on_tiger_does_as_well_as_always_listening():
    assert np.median(tdlab.train("tiger", seed=0).scores()) == pytest.approx(-20)


def test_the_command_chooses_a_memory_under_hidden_state(tmp_path, capsys):
    path = tmp_path / "tiger.tdlab"
    assert (
        cli.run(["train", "tiger", "--steps", "2e6", "--runs", "4", "--seed", "0", "--save", str(path)]) == 0
    )
    assert re.search(r"Tuned.*memory", capsys.readouterr().out, re.DOTALL)
    assert tdlab.Result.load(path).scores().max() > 0.9 * 19.3714


def test_only_pilots_can_choose_a_memory():
    with pytest.raises(tdlab.InputError, match="only train and compare"):
        tdlab.Learner(Sarsa(memory="auto", gamma=1), 2, 2)
    with pytest.raises(tdlab.InputError, match="or 'auto'"):
        Sarsa(memory="long")


class Level(gym.Env):
    """The best action says whether a level, normal about 1000, is above its mean."""

    observation_space, action_space = gym.spaces.Box(-np.inf, np.inf, (1,)), gym.spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.level = self.np_random.normal(1000, 50)
        return np.array([self.level], np.float32), {}

    def step(self, action):
        return np.zeros(1, np.float32), float(action == (self.level > 1000)), True, False, {}


def test_a_live_environment_gets_its_range_and_a_verdict():
    result = tdlab.train(Level, steps=16_000, seed=0)
    ((low, high),) = result.agent.bounds
    assert 800 < low < 900
    assert 1100 < high < 1200
    progress = result.report().to_dict()["progress"]
    greedy, _, constant, random = (row["discounted_return"]["mean"] for row in progress["policies"])
    assert (greedy, constant, random) == pytest.approx((1, 0.5, 0.5), abs=0.07)
    assert progress["beats_blind_play"]
    assert not progress["still_improving"]


def test_a_training_that_learned_nothing_says_so():
    report = tdlab.train(Level, Sarsa(alpha=0.1, epsilon=0.1, bounds=3), steps=500, seed=0).report()
    assert "does not measurably beat the best constant action" in str(report)


class Till:
    def reset(self):
        return 0

    def step(self, action):
        return 0, 1 + action, False


@pytest.mark.parametrize("steps", [500, 10_000])
def test_endless_play_without_a_model_is_reported_per_step(steps):
    till, agent = tdlab.load(Till, observations=1, actions=2, gamma=1), Sarsa(alpha=0.5, epsilon=1, gamma=0)
    report = tdlab.train(till, agent, steps=steps, seed=0).report().to_dict()
    assert "earns 2 a step" in report["answer"]
    assert "an episode" not in report["answer"]
    assert report["progress"]["policies"][0]["reward_per_step"]["mean"] == 2
    report = tdlab.train(till, agent, steps=500, max_steps=10, seed=0).report().to_dict()
    assert "earns 20 an episode" in report["answer"]


def test_rewards_for_ever_are_learned_per_step():
    agent, _ = Tuner(tdlab.load(stock(), gamma=1), 0, 1, True).tune(
        Sarsa(), tdlab.train(stock(), steps=10).budget
    )
    assert agent.average_reward


class Machine:
    """It wears out for ever, and can be mended."""

    def reset(self):
        self.wear = 0
        return 0

    def step(self, action):
        self.wear = 0 if action else min(self.wear + 1, 4)
        return self.wear, 100.0 - 3 * action - self.wear, False


def test_so_are_they_without_a_model():
    machine = tdlab.load(Machine, gamma=1, observations=5, actions=[0, 1])
    result = tdlab.train(machine, steps=16_000, seed=0)
    assert result.agent.average_reward
    assert result.rollouts(1, horizon=600).reward_per_step.mean() == pytest.approx(98)


@pytest.mark.parametrize(("method", "seed"), [("sarsa", 0), ("expected-sarsa", 1)])
def test_rates_that_are_level_in_a_short_pilot_but_not_in_training_are_passed_over(method, seed):
    """Rust's (1987) bus engines. Exploring replaces them so often that high mileages go unseen."""

    def outcomes(mileage, replace):
        for driven, probability in enumerate([0.3489, 0.6394, 0.0117]):
            after = driven if replace else min(mileage + driven, 89)
            yield probability, after, -11.727 if replace else -0.0024569 * mileage

    engines = tdlab.load(outcomes, gamma=0.999, start=0, actions=[0, 1])
    assert gap(tdlab.train(engines, method, runs=3, seed=seed)) < 1.86


def test_a_default_budget_counts_the_updates_of_planning():
    tuner, planner = Tuner(tdlab.load("cliff-walking"), 0, 1, True), tdlab.DynaQ(planning=19)
    assert tuner.default_budget([planner], None).steps == 2_000_000 // 20
    assert tuner.default_budget([planner, Sarsa()], None).steps == 2_000_000
    assert tuner.default_budget([tdlab.DynaQ(planning=19, alpha=0.1)], None).steps == 2_000_000 // 20
