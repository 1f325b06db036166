"""Exploring by upper confidence bounds (Sutton and Barto, section 2.7), with each state as a bandit.

A ← argmaxₐ Q(S, a) + c·√(ln t / N(S, a)), on the t-th visit to S. An untried action comes first.
"""

import math

from tdlab.agents.methods.rule import Rule
from tdlab.jit.primitives import either


class UpperConfidence(Rule):
    ucb: float

    def preference(self, value: float, visits: float, state_visits: float) -> float:
        bonus = self.ucb * math.sqrt(math.log(1 + state_visits) / max(visits, 1.0))
        return either(visits > 0, value + bonus, math.inf)
