"""How much an agent that cannot see the state could earn, as the yardstick for what one learned."""

import math
from typing import TYPE_CHECKING, NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from tdlab.exact.judging import start_values
from tdlab.exact.pomdp.histories import histories
from tdlab.learning.scoring.reference_values import SEARCH_SECONDS
from tdlab.learning.scoring.scorecard import QUICK_OUTCOMES
from tdlab.problems import Problem
from tdlab.problems.model import Model

if TYPE_CHECKING:
    from tdlab.exact.pomdp.belief.optimum import BeliefOptimum


class Attainable(NamedTuple):
    """Bounds on the belief optimum, and the value of ignoring the observations."""

    low: float
    high: float
    proved: bool
    blind: float
    """The best of always taking one action, and of acting at random."""

    @classmethod
    def of(cls, optimum: "BeliefOptimum") -> "Attainable":
        seen = optimum.model.fully_observed()
        rows, always = histories(seen).rows, np.flatnonzero(seen.legal.all(axis=0))
        constant = (np.broadcast_to(one, seen.legal.shape) for one in np.eye(seen.n_actions)[always])
        blind = max(start_values(seen, rows, policy[None])[0] for policy in (rows.uniform, *constant))
        return cls(optimum.value, optimum.upper_bound, optimum.proved, float(blind))

    @property
    def interval(self) -> tuple[float, float]:
        """As reports give the optimum: the bounds, or one number once it is proved."""
        return self.low, self.low if self.proved else self.high

    def shares(self, value: float) -> tuple[float, float]:
        """At least and at most how far `value` has come from `blind` to the optimum. NaN if they are one."""
        precision = 2e-6 * abs(self.high)
        if self.high - self.blind <= precision:
            return math.nan, math.nan

        def toward(optimum: float) -> float:
            if value >= optimum - precision:
                return 1.0
            return max((value - self.blind) / (optimum - self.blind), 0)

        return toward(self.high), toward(self.low) if value > self.blind else 0.0


_remembered: WeakKeyDictionary[Model, Attainable | None] = WeakKeyDictionary()


def attainable(problem: Problem) -> Attainable | None:
    """From a short search. None if nothing is hidden, the model is large, or there are no bounds."""
    if not (isinstance(problem, Model) and problem.hidden and len(problem.outcomes.pair) <= QUICK_OUTCOMES):
        return None
    if problem not in _remembered:
        from tdlab.exact.pomdp.belief.optimum import try_belief_optimum

        optimum = try_belief_optimum(problem, SEARCH_SECONDS)
        _remembered[problem] = Attainable.of(optimum) if optimum else None
    return _remembered[problem]
