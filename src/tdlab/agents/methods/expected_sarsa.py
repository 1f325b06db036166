"""Expected SARSA (Sutton and Barto, section 6.6)."""

from tdlab.agents.agent import Agent
from tdlab.kernels.behaviour.probabilities import Probabilities
from tdlab.kernels.values.rows import Values


class ExpectedSarsa(Agent):
    """Q(S, A) ← Q(S, A) + α·[R + γ·Σₐ π(a|S′) Q(S′, a) − Q(S, A)]"""

    method, title, converges_to = "expected-sarsa", "Expected SARSA", "on-policy"

    def bootstrap(self, values: Values, probabilities: Probabilities, action: int) -> float:
        return float(probabilities @ values)
