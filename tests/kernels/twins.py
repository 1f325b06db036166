"""A `Learner` and the naive implementation, given the same settings and the same experience."""

import numpy as np
from gymnasium.spaces import Box

import tdlab
from tdlab.agents.methods.registry import METHODS
from tests import naive

LOW, HIGH = (-1.0, 0.0), (3.0, 0.5)
DEFAULTS = {"gamma": 0.9, "alpha": naive.constant(0.2)}


def agent_of(method, **settings):
    spelled = {name: getattr(value, "spelling", value) for name, value in settings.items()}
    return METHODS[method](**spelled)


def filled(settings):
    explores = {"epsilon", "temperature", "policy"} & set(settings)
    return DEFAULTS | ({} if explores else {"epsilon": naive.constant(0.3)}) | settings


def assert_close(found, expected):
    known = ~np.isnan(found)
    assert np.abs(expected).max() > 0.01, "nothing was learned, so nothing is tested"
    np.testing.assert_allclose(found[known], expected[known], rtol=0, atol=1e-9)


class Copycat:
    """Repeats the learner's last choices. Its record holds the coin, and the A′ that a truncation drops."""

    def __init__(self, learner):
        self.record, self.own = learner._batch.records[0], learner._batch.method.records[0]

    def coin(self):
        return int(self.own["updates_second"])

    def action(self, agent, x, legal):
        action = int(self.record["action"])
        assert legal[action]
        return action


def run_twins(
    method, *, seed=0, steps=300, states=5, actions=3, ending=0.1, masks=False, zero_rewards=0.3, **settings
):
    """Feed both random experience, and compare them after every step. Returns the learner."""
    settings = filled(settings)
    policy = settings.pop("policy", None)
    tiled = "tilings" in settings
    space = Box(np.array(LOW), np.array(HIGH), dtype=np.float64) if tiled else states
    learner = tdlab.Learner(agent_of(method, **settings), space, actions, seed=seed, policy=policy)
    memory, with_actions = settings.pop("memory", 1), settings.pop("remember_actions", False)
    if tiled:
        settings["active"] = settings.pop("tilings")
        features = naive.tile_features(LOW, HIGH, settings["active"], settings.pop("tiles"))
    else:
        features = row_features(learner.rows.labels, memory, with_actions)
    twin = naive.Naive(
        features=features, shape=(len(learner.rows), actions), method=method, policy=policy, **settings
    )
    rng, chance = np.random.default_rng(seed), Copycat(learner)

    def arrive():
        observation = rng.uniform((-1.5, -0.1), (3.5, 0.6)) if tiled else int(rng.integers(states))
        legal = rng.random(actions) < (0.6 if masks else 1)
        legal[rng.integers(actions)] = True
        return observation, legal

    action = None
    for _ in range(steps):
        if action is None:
            observation, legal = arrive()
            action = learner.start(observation, legal if masks else None)
            history = [(None, observation)]
            twin.begin(observation if tiled else history, legal, chance)
        assert action == twin.action
        observation, legal = arrive()
        history.append((action, observation))
        # Rewards of 0 leave values tied for longer.
        reward = rng.normal() * (rng.random() >= zero_rewards)
        terminated, truncated = (rng.random(2) < ending).tolist()
        action = learner.step(reward, observation, terminated, truncated, legal if masks else None)
        twin.step(reward, observation if tiled else history, legal, terminated, truncated, chance)
        assert (action is None) == (terminated or truncated)
        found = learner.weights if tiled else learner.q
        assert not (np.abs(found - twin.weights) > 1e-9).any(), f"they part at step {twin.steps}"
    assert_close(found, twin.weights)
    assert masks or not np.isnan(found).any()
    assert (learner.visits == twin.visits).all()
    assert (learner.steps, learner.episodes) == (twin.steps, twin.episodes)
    return learner


def row_features(labels, memory, with_actions):
    """From an episode so far, as (action, observation) pairs, to the row that bears its label."""
    labels = list(labels)

    def features(history):
        recent = ([(None, None)] * memory + history)[-memory:]
        label = tuple(recent if with_actions else (observation for _, observation in recent))
        return naive.one_hot(len(labels))(labels.index(label if memory > 1 else label[0]))

    return features
