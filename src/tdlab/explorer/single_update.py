"""Single updates on a table of two states, through the library's own learning step."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from tdlab.agents.agent import Agent
from tdlab.agents.methods.expected_sarsa import ExpectedSarsa
from tdlab.agents.methods.q_learning import QLearning
from tdlab.agents.methods.sarsa import Sarsa
from tdlab.learning.learner import Learner

METHODS: dict[str, type[Agent]] = {kind.title: kind for kind in (Sarsa, ExpectedSarsa, QLearning)}


class Step(NamedTuple):
    estimate: float
    target: float
    delta: float
    new_estimate: float


STEP_LABELS = ("Estimate", "Target", "δ", "New estimate")


def updated(
    agent: Agent,
    estimate: float,
    reward: float,
    next_values: Sequence[float],
    next_action: int = 0,
    terminated: bool = False,
) -> Step:
    """What `agent` makes of Q(S, A) = `estimate`, where Q(S′, ·) = `next_values`."""
    table = np.array([[estimate] * len(next_values), next_values], np.float64)
    learner = Learner(replace(agent, initial_q=table), 2, len(next_values), seed=0)
    target, delta = learner.update(0, 0, reward, 1, next_action, terminated)
    return Step(estimate, target, delta, float(learner.q[0, 0]))
