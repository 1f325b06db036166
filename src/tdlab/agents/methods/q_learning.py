"""Q-learning, and Q(λ) (Watkins, 1989; Sutton and Barto, sections 6.5 and 12.10)."""

from tdlab.agents.agent import Agent
from tdlab.errors import InputError
from tdlab.kernels.behaviour.probabilities import Probabilities
from tdlab.kernels.values.rows import Values


class QLearning(Agent):
    """Q(S, A) ← Q(S, A) + α·[R + γ·maxₐ Q(S′, a) − Q(S, A)]"""

    method, title, converges_to = "q-learning", "Q-learning", "optimal"

    def bootstrap(self, values: Values, probabilities: Probabilities, action: int) -> float:
        return values.max()

    def trace_coefficient(self, values: Values, probabilities: Probabilities, action: int) -> float:
        """What follows an exploring action says nothing about the greedy policy."""
        return 1.0 if values[action] >= values.max() else 0.0

    def check_settings(self) -> None:
        if self.n_step > 1:
            raise InputError("n-step Q-learning is not supported; use Sarsa or ExpectedSarsa, or use lam.")
