"""How the searches rank policies, and when they count two as equal."""

import math
from typing import NamedTuple

import numpy as np

from tdlab.agents.policies.tabular_policy import Policy
from tdlab.exact.evaluation.evaluate import Evaluation
from tdlab.exact.linalg.rounding import TIED
from tdlab.problems.model import Model


class Score(NamedTuple):
    """Scores sort as policies rank: by value, and among infinite values by reward per step."""

    value: float
    gain: float
    """The reward per step where the value is infinite, otherwise 0."""
    error: float
    """A bound on the rounding in `measure`."""

    @classmethod
    def of(cls, model: Model, policy: Policy) -> "Score":
        scored = Evaluation(model, policy)
        if math.isfinite(scored.value):
            return cls(scored.value, 0.0, scored.error_bound)
        return cls(scored.value, scored.reward_per_step, scored.reward_per_step_error)

    @property
    def measure(self) -> float:
        return self.value if math.isfinite(self.value) else self.gain

    def beats(self, other: "Score") -> bool:
        """By more than rounding."""
        if self.value != other.value and math.isinf(self.value - other.value):
            return self.value > other.value
        return self.measure - self.error > other.measure + other.error + 2 * TIED * abs(other.measure)


def negligible(model: Model) -> float:
    """Near 0, where digits mean nothing, values this close count as equal."""
    rewards = np.abs(model.outcomes.reward)
    return TIED * float(rewards[rewards > 0].min()) if rewards.any() else 0.0
