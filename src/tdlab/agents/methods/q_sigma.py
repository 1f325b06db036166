"""Q(σ) (Sutton and Barto, section 7.6): from tree backup at σ = 0 to importance sampling at σ = 1."""

from tdlab.agents.agent import TargetPolicy
from tdlab.agents.methods.expected_sarsa import ExpectedSarsa
from tdlab.errors import check_number
from tdlab.kernels.behaviour.probabilities import Probabilities
from tdlab.kernels.values.rows import Values


class QSigma(ExpectedSarsa):
    """Expected SARSA(λ) for a target policy π, acting by b, with e ← γλ·(σ·π/b + (1 − σ)·π)·e at A′"""

    method, title, converges_to = "q-sigma", "Q(σ)", "target"

    sigma: float = 0.5
    lam: float = 0.9
    target_policy: TargetPolicy = 0.0

    def trace_coefficient(self, values: Values, probabilities: Probabilities, action: int) -> float:
        ratio = self.importance_ratio(probabilities, action)
        return float(self.sigma * ratio + (1 - self.sigma) * probabilities[action])

    def check_settings(self) -> None:
        check_number("sigma", self.sigma, 0, 1)
