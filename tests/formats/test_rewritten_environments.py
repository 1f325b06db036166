"""tdlab's own forms of Gymnasium's environments are used only where they are the truth."""

from functools import cache

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.envs.toy_text import blackjack

import tdlab
from tdlab.problems.live_environment import Live

CARDS = [(card, (4 if card == 10 else 1) / 13) for card in range(1, 11)]


def hand(low, ace):
    """The total, and whether an ace counts 11."""
    return (low + 10, 1) if ace and low <= 11 else (low, 0)


@cache
def standing(total, natural, low, ace, cards):
    """The player's expected reward once the dealer, who holds `cards` cards worth `low`, has played."""
    dealer = hand(low, ace)[0]
    if natural and cards == 2:
        return float(dealer != 21)
    if dealer >= 17 and cards >= 2:
        return 1.0 if dealer > 21 else float(np.sign(total - dealer))
    return sum(p * standing(total, natural, low + card, ace or card == 1, cards + 1) for card, p in CARDS)


def blackjack_return(chances):
    """From the rules. `chances(observation)` gives (stick, hit); None plays as well as possible."""

    @cache
    def value(low, ace, showing, first):
        total, usable = hand(low, ace)
        if total > 21:
            return -1.0
        stick = standing(total, first and total == 21, showing, showing == 1, 1)
        hit = sum(p * value(low + card, ace or card == 1, showing, False) for card, p in CARDS)
        return max(stick, hit) if chances is None else np.dot(chances((total, showing, usable)), (stick, hit))

    return sum(
        p * q * r * value(a + b, 1 in (a, b), c, True) for a, p in CARDS for b, q in CARDS for c, r in CARDS
    )


def test_blackjack_has_the_values_of_its_rules():
    model = tdlab.load("Blackjack-v1", gamma=1)
    best = tdlab.solve(model)
    assert best.proved
    assert tdlab.solve("blackjack").value == best.value
    assert (
        best.value == pytest.approx(blackjack_return(None), abs=1e-12) == pytest.approx(-0.043113, abs=5e-7)
    )
    policy = tdlab.train(model, tdlab.Sarsa(alpha="1/n^0.8", epsilon=0.1), episodes=200_000, seed=0).policy()
    value = blackjack_return(dict(zip(policy.rows.labels, policy.probabilities, strict=True)).get)
    assert tdlab.evaluate(model, policy).value == pytest.approx(value, abs=1e-12)
    assert value > best.value - 0.01


@pytest.mark.parametrize("rules", [{"sab": True}, {"sab": False}, {"sab": False, "natural": True}])
def test_blackjack_pays_as_the_environment_does_under_each_rule(rules):
    """Only a natural's pay differs between the rules, so the games begin with one."""
    model, env = tdlab.load("Blackjack-v1", gamma=1, **rules), gym.make("Blackjack-v1", **rules).unwrapped
    env.reset(seed=0)
    rewards = []
    for _ in range(3000):
        env.player, env.dealer = [1, 10], [10, blackjack.draw_card(env.np_random)]
        rewards.append(env.step(0)[1])
    state = model.states.index(("natural", 10) if model.hidden else (21, 10, 1))
    outcomes = model.outcomes.pair == 2 * state
    exact = model.outcomes.probability[outcomes] @ model.outcomes.reward[outcomes]
    assert abs(np.mean(rewards) - exact) < 4 * np.std(rewards) / np.sqrt(3000)
    assert model.hidden == any(rules.values())


@pytest.mark.parametrize("name", ["CartPole-v1", "MountainCar-v0", "Acrobot-v1"])
def test_the_compiled_code_follows_the_environment(name):
    problem, env, chooser = tdlab.load(name), gym.make(name).unwrapped, np.random.default_rng(0)
    assert problem.time_limit == gym.spec(name).max_episode_steps
    player, terminated = problem.make(), True
    places = problem.program.places
    for _ in range(300):
        if terminated:
            player.reset(), env.reset()
        env.state, action = (
            player._slots[places.state : places.note].copy(),
            chooser.integers(problem.n_actions),
        )
        (ours, reward, terminated, *_), (theirs, *rest) = player.step(action), env.step(action)
        assert (reward, terminated) == tuple(rest[:2])
        np.testing.assert_allclose(ours, theirs, rtol=1e-6, atol=1e-9)


def changed(name, **attributes):
    env = gym.make(name)
    vars(env.unwrapped).update(attributes)
    return env


@pytest.mark.parametrize(
    "env",
    [
        changed("CartPole-v1", gravity=9.81),
        changed("CartPole-v1", x_threshold=2.401),
        changed("CartPole-v1", kinematics_integrator="semi-implicit"),
        gym.make("CartPole-v1", sutton_barto_reward=True),
        gym.make("MountainCar-v0", goal_velocity=0.001),
        changed("Acrobot-v1", book_or_nips="nips"),
        changed("Acrobot-v1", torque_noise_max=0.01),
        changed("Blackjack-v1", _get_obs=lambda: (4, 1, 0)),
        gym.wrappers.TransformReward(gym.make("Blackjack-v1"), abs),
    ],
)
def test_any_other_form_is_stepped_live(env):
    assert isinstance(tdlab.load(env), Live)


@pytest.mark.parametrize(("name", "value"), [("deck", [2, 10]), ("is_natural", lambda hand: False)])
def test_so_is_a_patched_blackjack(monkeypatch, name, value):
    monkeypatch.setattr(blackjack, name, value)
    assert isinstance(tdlab.load("Blackjack-v1"), Live)


@pytest.mark.parametrize("live", [False, True])
def test_a_result_resumes_as_it_was_learned(tmp_path, live):
    problem = tdlab.load("Blackjack-v1", live=live)
    tdlab.train(problem, tdlab.Sarsa(alpha=0.1, epsilon=0.1), episodes=5).save(tmp_path / "cards")
    resumed = tdlab.resume(tmp_path / "cards", episodes=9, problem="Blackjack-v1")
    assert (resumed.episodes, isinstance(resumed.problem, Live)) == (9, live)
