"""The search that narrows the bounds on the belief optimum.

It shares its work among trials that follow the α-vectors, trials that follow the upper bound, and backups
of the corners. Now and then it turns the vectors into a controller, whose exact value is the lower bound.
"""

import math
from typing import NamedTuple

import numpy as np

from tdlab.exact.evaluation.evaluate import Evaluation
from tdlab.exact.linalg.rounding import ROUNDING, largest
from tdlab.exact.pomdp.belief import tables
from tdlab.exact.pomdp.belief.blocks import split_into_blocks
from tdlab.exact.pomdp.belief.controller import (
    Controller,
    blind_controller,
    controller_values,
    linked_controller,
)
from tdlab.exact.pomdp.belief.trials import ascend, back_up_corners, descend
from tdlab.exact.pomdp.score import negligible
from tdlab.exact.solving import Solution
from tdlab.jit.clock import Clock
from tdlab.problems.model import Model
from tdlab.support.arrays import Floats
from tdlab.support.ragged import spread

PRECISION = 1e-6
"""The bounds have met when they agree to this share of the value."""
_LOWER, _UPPER, _CORNERS = range(3)
_EXPLORATION = 0.1
_WORK_PER_CALL = 200_000_000
"""Compiled code cannot be interrupted, so each call is kept to about a twentieth of a second."""
_CALL_COST = 100_000


class Certified(NamedTuple):
    value: float
    """At most the controller's true value."""
    controller: Controller
    alphas: Floats
    """End to end."""


class BeliefSearch:
    def __init__(self, model: Model, full_state: Solution, uniform: Evaluation | None) -> None:
        """At γ = 1 no blind policy need end, so the first vectors are the Q of the `uniform` policy."""
        self.mdp, self.state, self._starts = mdp, state, starts = split_into_blocks(model)
        self._sizes, rewards = np.diff(mdp.first), np.abs(model.outcomes.reward)
        self._negligible = negligible(model)
        self._probability = np.array([start.probability for start in starts])
        blind = blind_controller(mdp)
        if uniform is None:
            self.best = self._certified(blind, *controller_values(mdp, blind, None))
        else:
            vector, own_state = spread(mdp.first, blind.block)
            q = uniform.q[state[own_state], blind.action[vector]]
            self.best = self._certified(
                blind, q, np.full_like(q, uniform.error_bound + mdp.reward_error.max())
            )

        corners = np.nan_to_num(full_state.q[state])
        terms = 16 + self._sizes.max() + np.diff(mdp.group_branches).max() + np.diff(model.offsets).max()
        rounding = float(4 * ROUNDING * terms * max(map(largest, (corners, rewards, self.best.alphas))))
        self._bounds = tables.empty_bounds(mdp, corners + full_state.error_bound + rounding, rounding)
        for block, action, alpha in zip(*self.best.controller[:2], self._split(self.best), strict=True):
            tables.append_vector(self._bounds, block, alpha, action)

        self._lower = np.array([(b @ tables.parts(self._bounds, block)[0]).max() for _, block, b in starts])
        self._upper = self._corner_bounds()
        self._random = np.random.default_rng(0)
        self._spent = np.zeros(3)
        self._trials = np.zeros(2, np.int64)
        self._work_per_step = np.full(3, _WORK_PER_CALL / 4)
        self._next_corner, self._unrolled, self._pruned = 0, 0, np.zeros((2, len(self._sizes)))

    @property
    def upper_bound(self) -> float:
        return max(float(self._probability @ self._upper) + self._bounds.rounding, self.best.value)

    @property
    def proved(self) -> bool:
        return self.upper_bound - self.best.value <= self._precision(self.best.value)

    def run(self, clock: Clock, tolerance: float) -> None:
        """Until the bounds are within `tolerance`, or if that is 0 until they meet, or the time is up."""
        self._inform_corners(clock, clock.spent + clock.left / 5)
        certified_at = 1e5
        certifying = 0.0
        seconds_per_vector = 0.0
        risen_at = 0.0
        risen_to = -math.inf
        while self.upper_bound - self.best.value > (wanted := tolerance or self._precision(self.best.value)):
            lower, work = float(self._probability @ self._lower), self._spent.sum()
            gap, n_vectors = self.upper_bound - lower, self._bounds.vectors.used.sum()
            last = clock.left <= 1.2 * seconds_per_vector * n_vectors
            growth, share = (1.1, 0.5) if gap <= wanted else (3, 0.15)
            due = work > certified_at * growth and certifying < share * clock.spent + 0.02 * clock.left
            if work and (last or due):
                began = clock.spent
                self._certify()
                taken = clock.spent - began
                certified_at = work
                certifying = certifying + taken
                seconds_per_vector = taken / n_vectors
            if last:
                return
            if lower - risen_to > 0.02 * gap:
                risen_at, risen_to = work, lower
            shares = (0.6, 0.33, 0.07) if work < 2 * risen_at else (0.25, 0.65, 0.1)
            self._work(int((self._spent / shares).argmin()), max(gap, wanted / 10))

    def _precision(self, value: float) -> float:
        return max(PRECISION * abs(value), self._negligible) if math.isfinite(value) else 0.0

    def _inform_corners(self, clock: Clock, until: float) -> None:
        """From the fully observed values toward the fast informed bound, while that pays."""
        sweeps, checked = 0, self.upper_bound
        while clock.spent < until:
            self._work(_CORNERS, 0)
            sweeps += self._next_corner == 0
            if self._next_corner == 0 and sweeps % 20 == 0:
                self._upper = np.minimum(self._upper, self._corner_bounds())
                if checked - self.upper_bound <= 1e-4 * (checked - self._probability @ self._lower):
                    break
                checked = self.upper_bound
        self._upper, self._spent[:] = np.minimum(self._upper, self._corner_bounds()), 0

    def _corner_bounds(self) -> Floats:
        first, legal, corners = self.mdp.first, self.mdp.legal, self._bounds.corners
        return np.array([(b @ corners[first[k] : first[k + 1]])[legal[k]].max() for _, k, b in self._starts])

    def _work(self, kind: int, gap: float) -> None:
        self._bounds = tables.with_room(self._bounds)
        self._bounds.work[0], most = _CALL_COST, max(int(_WORK_PER_CALL / self._work_per_step[kind]), 2)
        if kind == _CORNERS:
            begin, end = self._next_corner, min(self._next_corner + most, len(self.state))
            back_up_corners(self.mdp, self._bounds, begin, end)
            self._next_corner, steps = end % len(self.state), end - begin
        else:
            steps = self._trial(kind, most, gap)
        self._spent[kind] += self._bounds.work[0]
        self._work_per_step[kind] = self._bounds.work[0] / steps

    def _trial(self, kind: int, most: int, gap: float) -> int:
        self._trials[kind] += 1
        count = int(self._trials[kind])
        # A few trials take the corners' actions, which finds far goals, and a few go much deeper.
        guided = kind == _LOWER and math.isqrt(count) ** 2 == count
        depth = min(64 * (8 if guided else math.isqrt(count & -count)), most)
        draws = self._random.random((depth, 3))
        draws[:, :2] = (0, 0.99) if guided else draws[:, :2]
        gaps = np.maximum(self._upper - self._lower, 0) + 1e-3 * gap
        start = int((self._probability * gaps / self._random.exponential(size=len(gaps))).argmax())
        _, block, belief = self._starts[start]
        blocks, beliefs = np.full(depth, block), np.empty((depth, len(self._bounds.successor)))
        beliefs[0, : len(belief)], qs = belief, np.empty((depth, self.mdp.legal.shape[1]))
        walk = self.mdp, self._bounds, blocks, beliefs, qs
        exploration, share = (_EXPLORATION, 0.1) if kind == _LOWER else (-1.0, 0.5)
        # A point that leaves out its unlikely states bounds many more beliefs.
        faint = min(2e-3 * gap / max(abs(self.upper_bound), gap), 0.1 / beliefs.shape[1])
        length = descend(*walk, draws, exploration, share * gaps[start], faint)
        lower, upper = ascend(*walk, length, kind == _UPPER, 1e-6 * gap)
        self._lower[start], self._upper[start] = lower, min(upper, self._upper[start])

        for table, pruned, prune in (
            (self._bounds.vectors, self._pruned[0], tables.prune_vectors),
            (self._bounds.points, self._pruned[1], tables.prune_points),
        ):
            for block in np.flatnonzero(table.used > 1.3 * pruned + 24).tolist():
                prune(self._bounds, block)
                pruned[block] = table.used[block]
        return length

    def _certify(self) -> None:
        controller, guess = linked_controller(self.mdp, self._bounds, self._starts, self._unrolled)
        found = self._certified(controller, *controller_values(self.mdp, controller, guess))
        hoped = float(self._probability @ self._lower)
        if hoped - found.value > max(0.05 * (self.upper_bound - hoped), self._precision(hoped) / 2):
            self._unrolled = min(2 * self._unrolled + 16, 4 * int(self._bounds.vectors.used.sum()))
        self.best = found if found.value > self.best.value else self.best
        # Where the exact values are better, the search goes on from them.
        for block, column, alpha in zip(
            found.controller.block, found.controller.column, self._split(found), strict=True
        ):
            alphas, witnesses, _ = tables.parts(self._bounds, block)
            if np.isfinite(alpha).all() and witnesses[:, column] @ (alpha - alphas[:, column]) > 0:
                alphas[:, column] = alpha

    def _certified(self, controller: Controller, alphas: Floats, errors: Floats) -> Certified:
        begins, value = np.append(0, np.cumsum(self._sizes[controller.block])), 0.0
        for probability, block, belief in self._starts:
            chosen = np.flatnonzero(controller.block == block)
            value += probability * max(float(belief @ alphas[begins[i] : begins[i + 1]]) for i in chosen)
        # Greedy play may pass through any vector, so the largest error counts.
        finite = np.isfinite(alphas)
        summing = ROUNDING * (len(self._starts) + self._sizes.max()) * largest(alphas[finite])
        return Certified(float(value - largest(errors[finite]) - summing), controller, alphas)

    def _split(self, certified: Certified) -> list[Floats]:
        return np.split(certified.alphas, np.cumsum(self._sizes[certified.controller.block])[:-1])
