"""Random experience for a `Learner`, recorded so that a naive method can be run on the same steps."""

from typing import Any, NamedTuple

import numpy as np

import tdlab

STATES, ACTIONS, GAMMA = 5, 3, 0.9


class Step(NamedTuple):
    state: Any
    action: int
    reward: float
    next_state: Any
    next_action: int
    terminated: bool
    ended: bool


def experience(agent, steps=200, ending=0.08, cutting=0.05, space=STATES, draw=None, **options):
    """The learner after it has acted for so many steps and to an episode's end, and those steps."""
    rng, learner = np.random.default_rng(1), tdlab.Learner(agent, space, ACTIONS, seed=0, **options)
    draw = draw or (lambda rng: int(rng.integers(STATES)))
    taken, action = [], None
    for time in range(steps):
        if action is None:
            action = learner.start(state := draw(rng))
        reward, next_state = rng.normal(1), draw(rng)
        terminated, truncated = rng.random() < ending, rng.random() < cutting or time == steps - 1
        chosen = learner.step(reward, next_state, terminated, truncated)
        drawn = int(learner._batch.records["action"][0])  # a truncation drops it
        taken.append(Step(state, action, reward, next_state, drawn, terminated, chosen is None))
        state, action = next_state, chosen
    return learner, taken


def epsilon_greedy(values, epsilon):
    best = values == values.max()
    return epsilon / len(values) + (1 - epsilon) * best / best.sum()


def assert_same(found, expected):
    assert np.abs(expected).max() > 0.01, "nothing was learned, so nothing is tested"
    np.testing.assert_allclose(found, expected, rtol=0, atol=1e-9)


def with_returns(steps, value_after, longest=1000):
    """Each step with its return, a piece of an episode at a time. `value_after` values what a cut leaves."""
    piece = []
    for step in steps:
        piece.append(step)
        if step.ended or len(piece) == longest:
            rewards = [one.reward for one in piece] + [0 if step.terminated else value_after(step)]
            for time, one in enumerate(piece):
                yield one, sum(GAMMA**k * reward for k, reward in enumerate(rewards[time:]))
            piece = []
