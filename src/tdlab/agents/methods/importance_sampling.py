"""Per-decision importance sampling, with control variates (Sutton and Barto, sections 7.4 and 12.9)."""

from tdlab.agents.agent import TargetPolicy
from tdlab.agents.methods.expected_sarsa import ExpectedSarsa
from tdlab.kernels.behaviour.probabilities import Probabilities
from tdlab.kernels.values.rows import Values


class ImportanceSampling(ExpectedSarsa):
    """Expected SARSA(λ) for a target policy π, acting by b, with e ← γλ·π(A′|S′)/b(A′|S′)·e"""

    method, title, converges_to = "importance-sampling", "importance sampling", "target"

    lam: float = 0.9
    target_policy: TargetPolicy = 0.0

    def trace_coefficient(self, values: Values, probabilities: Probabilities, action: int) -> float:
        return self.importance_ratio(probabilities, action)
