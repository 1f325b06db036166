"""A log's own model, a policy's exact value on it, and how far that may be from the truth.

The value is the fixed point of Expected SARSA on the log. To first order its error is a sum over the steps,

    Σ d(S, A) / n(S, A) · δ,

where d is the policy's discounted occupancy, n counts the log's visits and δ is the step's TD error.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.sparse import csr_array

from tdlab.exact.evaluation.markov_reward_process import Chain
from tdlab.exact.linalg.csr import choice_matrix
from tdlab.exact.linalg.solve_chain import System, Transitions
from tdlab.formats.csv.trajectory_csv import Steps
from tdlab.support.arrays import Floats, Ints

_NEARLY_ONE = 1 - 1e-9
"""Keeps the occupancy of a policy that never ends finite."""


@dataclass(frozen=True, eq=False)
class Fit:
    """One policy on the empirical model. Tables are (states, actions)."""

    value: float
    v: Floats
    q: Floats
    occupancy: Floats
    errors: Floats
    """Each step's term in the error of `value`."""
    target_variance: float
    """That of R + γV(S′), over all the steps."""


class EmpiricalModel:
    """Every step must terminate, or lead to a state that some step leaves."""

    def __init__(self, steps: Steps, shape: tuple[int, int], gamma: float, start: Floats) -> None:
        self.steps, self.gamma, self.start = steps, gamma, start
        self.pair = pair = steps.state * shape[1] + steps.action
        size, goes_on = shape[0] * shape[1], ~steps.terminated
        self.visits: Ints = np.bincount(pair, minlength=size).reshape(shape)
        self.tried = self.visits > 0
        counts = np.maximum(self.visits, 1)
        self._rewards = np.bincount(pair, steps.reward, size).reshape(shape) / counts
        self._ends = np.where(
            self.tried, np.bincount(pair, steps.terminated, size).reshape(shape) / counts, 1
        )
        cells, repeats = np.unique(pair[goes_on] * shape[0] + steps.next_state[goes_on], return_counts=True)
        row, column = np.divmod(cells, shape[0])
        self._transitions = csr_array((repeats / counts.ravel()[row], (row, column)), shape=(size, shape[0]))

    @cached_property
    def behaviour(self) -> Fit:
        """Each action as often as the log took it. Those frequencies are estimates too, so δ is that of V."""
        return self._fit(frequencies(self.visits), self._rewards, own=True)

    def fit(self, probabilities: Floats) -> Fit:
        """A pair never tried counts as worth what the log's own policy is worth in its state."""
        v, acted = self.behaviour.v, self.tried.any(axis=1)
        with np.errstate(invalid="ignore"):
            usual = np.where(acted, v, v[self.steps.state].mean())
        stand_in = np.where(np.isfinite(usual), usual, 0)[:, None]
        return self._fit(probabilities, np.where(self.tried, self._rewards, stand_in), own=False)

    def backup(self, v: Floats) -> Floats:
        """r + γPv, and NaN for a pair never tried."""
        q = self._rewards + self.gamma * (self._transitions @ v).reshape(self.visits.shape)
        return np.where(self.tried, q, np.nan)

    def targets(self, v: Floats) -> Floats:
        """R + γV(S′) of each step."""
        targets: Floats = (self.gamma * v)[self.steps.next_state]
        targets[self.steps.terminated] = 0
        targets += self.steps.reward
        return targets

    @cached_property
    def bounds(self) -> tuple[float, float]:
        """The least and the most that anything can be worth, given the rewards that the log shows."""
        ending, going_on = (self.steps.reward[self.steps.terminated == ends] for ends in (True, False))
        for_ever = np.array([going_on.min(), going_on.max()] if len(going_on) else [])
        with np.errstate(divide="ignore"):
            for_ever[for_ever != 0] /= 1 - self.gamma
        extremes = np.append(ending, for_ever)
        return float(extremes.min()), float(extremes.max())

    def _fit(self, probabilities: Floats, rewards: Floats, own: bool) -> Fit:
        matrix = choice_matrix(probabilities) @ self._transitions
        matrix.sort_indices()
        matrix.indices, matrix.indptr = matrix.indices.astype(np.int32), matrix.indptr.astype(np.int32)
        chain = Transitions((matrix,), (probabilities * self._ends).sum(axis=1))
        v = Chain(chain, self.gamma).values((probabilities * rewards).sum(axis=1)).total
        in_state = np.abs(
            System(chain, self.gamma if self.gamma < 1 else _NEARLY_ONE).solve(self.start, transposed=True)
        )
        occupancy = in_state[:, None] * probabilities
        with np.errstate(invalid="ignore"):
            q = np.where(self.tried, self.backup(v), rewards)
            delta = self.targets(v)
            variance = float(delta.var(where=finite)) if (finite := np.isfinite(delta)).any() else 0.0
            delta -= v[self.steps.state] if own else q.ravel()[self.pair]
            value = float(self.start[self.start > 0] @ v[self.start > 0]) if self.start.any() else np.nan
        delta[~np.isfinite(delta)] = 0
        delta *= (occupancy / np.maximum(self.visits, 1)).ravel()[self.pair]
        return Fit(value, v, q, occupancy, delta, variance)


def frequencies(visits: Ints) -> Floats:
    """Each action's share of its state's visits; equal shares where there are none."""
    weights = np.where(visits.any(axis=1, keepdims=True), visits, 1)
    shares: Floats = weights / weights.sum(axis=1, keepdims=True)
    return shares
