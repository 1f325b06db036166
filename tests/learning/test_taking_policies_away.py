import json
import random

import numpy as np
import pandas as pd
import pytest

import tdlab

LAKE = {"is_slippery": False, "gamma": 1}


def by_column(model, table):
    return tdlab.evaluate(model, dict(zip(table["observation"], table["action"], strict=True)))


def every_column(policy, folder):
    policy.export(folder / "p.csv")
    policy.save(folder / "p.tdlab")
    yield policy.table()
    yield pd.read_csv(folder / "p.csv")
    yield pd.DataFrame(json.loads(policy.to_json())["rows"])
    yield tdlab.Policy.load(folder / "p.tdlab").table()


def with_ties(problem):
    """At α = 1 and γ = 1 every safe action is worth exactly 1, walking into a wall included."""
    return tdlab.train(problem, tdlab.QLearning(alpha=1, epsilon=1), steps=30_000, seed=0)


@pytest.mark.parametrize("learned", [False, True])
def test_the_action_column_is_worth_what_was_reported(learned, tmp_path):
    lake = tdlab.load("FrozenLake-v1", **LAKE)
    policy = with_ties(lake).policy() if learned else tdlab.solve(lake).policy
    assert tdlab.evaluate(lake, policy).value == pytest.approx(1)
    for table in every_column(policy, tmp_path):
        assert by_column(lake, table).value_within_limit == 1
    for name in ("p.csv", "p.tdlab"):
        read = tdlab.read_policy(tmp_path / name, lake)
        np.testing.assert_allclose(read.probabilities, policy.probabilities)


def test_an_edit_among_tied_actions_is_read_as_one(tmp_path):
    lake = tdlab.load("FrozenLake-v1", **LAKE)
    with_ties(lake).policy().export(tmp_path / "p.csv")
    table = pd.read_csv(tmp_path / "p.csv")
    assert table.loc[0, "probability[0]"] == 0.25
    table.loc[0, "action"] = 0  # into the wall
    assert tdlab.evaluate(lake, table).value == 0


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("gamma", [0.9, 1])
def test_a_barely_trained_policy_loses_nothing_by_its_column(seed, gamma):
    model = tdlab.load("cliff-walking", gamma=gamma, width=5, slip=0.1)
    result = tdlab.train(model, tdlab.QLearning(alpha=1, epsilon=1), steps=40, seed=seed)
    assert by_column(model, result.policy().table()).value >= result.scores()[0] - 1e-9


def test_where_no_one_action_is_known_to_do_the_column_is_blank(tmp_path):
    live = tdlab.load("FrozenLake-v1", live=True, **LAKE)
    policy = tdlab.train(live, tdlab.QLearning(alpha=1, epsilon=1), steps=5_000, seed=0).policy()
    assert policy.table()["action"].isna()[0]
    for name in ("p.csv", "p.json"):
        policy.export(tmp_path / name)
        np.testing.assert_allclose(
            tdlab.read_policy(tmp_path / name, live).probabilities, policy.probabilities
        )

    corridor = tdlab.load("#####\n#S.G#\n#####", observe=lambda _: 0)
    untrained = tdlab.train(corridor, tdlab.Sarsa(alpha=0, epsilon=0.1), steps=10, seed=0).policy()
    assert untrained.table()["action"].tolist() == ["right"]


def test_both_routes_name_the_value_within_a_time_limit_alike():
    lake = tdlab.load("FrozenLake-v1", gamma=1)
    policy = tdlab.solve(lake).policy
    exact = tdlab.evaluate(lake, policy)
    assert exact.value == exact.value_without_limit == pytest.approx(14 / 17)
    assert exact.value_within_limit == tdlab.evaluate(lake, policy, horizon=100).value < 0.75
    live = tdlab.evaluate(tdlab.load("FrozenLake-v1", gamma=1, live=True), policy, episodes=300, seed=0)
    assert live.value_within_limit == pytest.approx(exact.value_within_limit, abs=4 * 0.5 / 300**0.5)
    assert np.isnan(live.value_without_limit)
    for found in (exact, live):
        assert "value within the time limit" in repr(found)
        assert "within the limit" in " ".join(found.notes)
    for exactly in (True, False):
        short = tdlab.evaluate(lake, policy, horizon=20, exact=exactly, episodes=50, seed=0)
        assert short.value_within_limit == short.value_without_limit == short.value


@pytest.mark.parametrize("answer", [{0: 0.5, 1: 0.5}, [0.5, 0.5], np.full(2, 0.5, np.float32)], ids=repr)
def test_a_function_may_return_probabilities(answer):
    uniform = tdlab.evaluate("tiny", np.full((4, 2), 0.5)).value
    assert tdlab.evaluate("tiny", lambda _: answer).value == uniform
    assert tdlab.evaluate("tiny", dict.fromkeys(range(4), answer)).value == uniform
    low, high = tdlab.evaluate("tiny", lambda _: answer, exact=False, episodes=500, seed=0).interval
    assert abs(uniform - (low + high) / 2) < high - low


@pytest.mark.parametrize(
    "answer", [{0: 0.5}, [0.5, 0.4], [1.5, -0.5], [1, 0, 0], [None, "a"], {2: 1}], ids=repr
)
def test_what_is_no_distribution_is_refused(answer):
    with pytest.raises(tdlab.InputError, match="no action for observation 0"):
        tdlab.evaluate("tiny", lambda _: answer)


class Alternating:
    def reset(self):
        self.steps = 0

    def __call__(self, _):
        self.steps += 1
        return self.steps % 2


def test_a_function_that_draws_or_keeps_state_is_refused_and_can_be_sampled():
    own = np.random.default_rng(0)
    for policy in (lambda _: random.randrange(2), lambda _: int(own.random() < 0.002), Alternating()):
        for use in (tdlab.evaluate, lambda model, policy: tdlab.train(model, policy=policy, steps=1)):
            with pytest.raises(tdlab.InputError, match=r"draws at random or keeps state.*exact=False"):
                use("tiny", policy)
    line = tdlab.load({0: {0: [(1, 0, 1)], 1: [(1, 0, 10)]}}, gamma=0.5)
    assert tdlab.evaluate(line, Alternating(), horizon=3, exact=False, episodes=2).value == 10 + 0.5 + 2.5
