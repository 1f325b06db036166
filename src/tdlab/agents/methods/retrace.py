"""Retrace (Munos and others, 2016): importance ratios cut at 1, so that traces cannot blow up."""

from tdlab.agents.agent import TargetPolicy
from tdlab.agents.methods.expected_sarsa import ExpectedSarsa
from tdlab.kernels.behaviour.probabilities import Probabilities
from tdlab.kernels.values.rows import Values


class Retrace(ExpectedSarsa):
    """Expected SARSA(λ) for a target policy π, acting by b, with e ← γλ·min(1, π(A′|S′)/b(A′|S′))·e"""

    method, title, converges_to = "retrace", "Retrace", "target"

    lam: float = 0.9
    target_policy: TargetPolicy = 0.0

    def trace_coefficient(self, values: Values, probabilities: Probabilities, action: int) -> float:
        return min(1.0, self.importance_ratio(probabilities, action))
