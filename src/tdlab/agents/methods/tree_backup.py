"""Tree backup (Precup, Sutton and Singh, 2000; Sutton and Barto, sections 7.5 and 12.10)."""

from tdlab.agents.agent import TargetPolicy
from tdlab.agents.methods.expected_sarsa import ExpectedSarsa
from tdlab.kernels.behaviour.probabilities import Probabilities
from tdlab.kernels.values.rows import Values


class TreeBackup(ExpectedSarsa):
    """Expected SARSA(λ) for a target policy π, with e ← γλ·π(A′|S′)·e. The behaviour need not be known."""

    method, title, converges_to = "tree-backup", "tree backup", "target"

    lam: float = 0.9
    target_policy: TargetPolicy = 0.0

    def trace_coefficient(self, values: Values, probabilities: Probabilities, action: int) -> float:
        return float(probabilities[action])
