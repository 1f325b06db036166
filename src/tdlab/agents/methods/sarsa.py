"""SARSA (Rummery and Niranjan, 1994; Sutton and Barto, section 6.4)."""

from tdlab.agents.agent import Agent
from tdlab.kernels.behaviour.probabilities import Probabilities
from tdlab.kernels.values.rows import Values


class Sarsa(Agent):
    """Q(S, A) ← Q(S, A) + α·[R + γ·Q(S′, A′) − Q(S, A)]"""

    method, title, converges_to = "sarsa", "SARSA", "on-policy"

    def bootstrap(self, values: Values, probabilities: Probabilities, action: int) -> float:
        return float(values[action])
