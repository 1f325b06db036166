"""The range of observations that have no declared bounds, as random play finds it."""

import math
from typing import Any

import numpy as np

from tdlab.agents.features.coder import UNBOUNDED
from tdlab.learning.scoring.monte_carlo import roll_out
from tdlab.learning.tuning.pilots import Pilots, derived_seed
from tdlab.problems.live_environment import Box

HORIZON = 500
TAILS = 0.005
MARGIN = 0.1
"""A share of the range, added at each open end, as better play may go further."""

Bounds = tuple[tuple[float, float] | None, ...]


def observed_bounds(pilots: Pilots, steps: int) -> Bounds | None:
    """For `Agent.bounds`, from about so many steps. None if every dimension has bounds."""
    box, n_actions = pilots.problem.observations, pilots.problem.n_actions
    if not isinstance(box, Box) or max(*box.high, *np.negative(box.low)) < UNBOUNDED:
        return None
    seen: list[Any] = []

    def at_random(observation: Any) -> list[float]:
        seen.append(np.array(observation, np.float64).ravel())
        return [1 / n_actions] * n_actions

    episodes = 2
    while len(seen) < steps:
        before = len(seen)
        roll_out(pilots.problem, at_random, episodes, HORIZON, derived_seed(pilots.seed, before))
        episodes = max(2, math.ceil((steps - len(seen)) * episodes / (len(seen) - before)))
    pilots.steps += len(seen)
    return tuple(map(_bounds, box.low, box.high, *np.quantile(seen, [TAILS, 1 - TAILS], axis=0).tolist()))


def _bounds(low: float, high: float, least: float, most: float) -> tuple[float, float] | None:
    if low > -UNBOUNDED and high < UNBOUNDED:
        return None
    margin = MARGIN * (most - least) or 1.0
    digits = -math.floor(math.log10(margin))
    lower = low if low > -UNBOUNDED else round(min(least, high) - margin, digits)
    upper = high if high < UNBOUNDED else round(max(most, low) + margin, digits)
    return lower, upper
