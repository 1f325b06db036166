"""The worth of a Markov chain with rewards.

At γ = 1 a value is the limit of the discounted value as γ rises to 1. That is ±inf by the sign of the gain
(the long-run reward per step), and where the gain is 0 it is the bias: the expected total reward, or the mean
of the partial sums if these swing for ever.
"""

from collections.abc import Callable
from functools import cache

import numpy as np
from scipy.sparse.csgraph import connected_components

from tdlab.exact.linalg.csr import (
    Matrix,
    Numbers,
    largest,
    reached,
    row_of_entry,
    sums_by,
    times,
    without_rows,
    zero_if_cancelled,
)
from tdlab.exact.linalg.solve_chain import System, Transitions
from tdlab.support.arrays import Bools, Floats
from tdlab.support.cached_property import lazy

GAIN_PRECISION = 1e-11
"""A gain this small beside the gains and losses that make it up counts as 0."""
FAINTEST_GAIN = 1e-200
"""Stands in for a gain that is known not to be 0 but is too small to compute."""


class Values:
    """A gain and a bias for each node. The bias is worked out only if it is needed."""

    def __init__(self, gain: Floats, bias: Callable[[], Floats], error: Callable[[], float]) -> None:
        self.gain = gain
        self._bias = bias
        self.error = error
        """Works out a bound on the error of the bias."""

    @classmethod
    def finite(cls, total: Floats, error: Callable[[], float]) -> "Values":
        return cls(np.zeros_like(total), lambda: total, error)

    @lazy
    def bias(self) -> Floats:
        """The value, wherever the gain is 0."""
        return self._bias()

    @property
    def total(self) -> Floats:
        infinite = np.copysign(np.inf, self.gain)
        return infinite if self.gain.all() else np.where(self.gain == 0, self.bias, infinite)

    def averaged(self, weights: Matrix, rewards: Floats | float = 0.0, gamma: float = 1.0) -> "Values":
        """rewards + γ · weights @ values, in which infinities are weighed by their gains."""
        gain = np.zeros(weights.shape[0])
        if self.gain.any():
            sizes = times(weights, np.abs(self.gain))
            gain = zero_if_cancelled(times(weights, self.gain), sizes, GAIN_PRECISION)
        return Values(gain, lambda: rewards + gamma * times(weights, self.bias), self.error)

    def mean(self, nodes: Numbers, probabilities: Floats) -> float:
        """The value of starting at each of `nodes` with its chance."""
        gains = probabilities * self.gain[nodes]
        if abs(gains.sum()) > GAIN_PRECISION * np.abs(gains).sum():
            return float(np.copysign(np.inf, gains.sum()))
        return float((probabilities * self.bias[nodes]).sum())


class Chain:
    """Gives the values of any rewards on one chain, at one discount."""

    def __init__(self, transitions: Transitions, gamma: float) -> None:
        self._transitions = transitions
        self._gamma = gamma

    def values(self, rewards: Floats, guess: Floats | None = None) -> Values:
        system, recurrent = self._system, self.recurrent
        if not rewards[recurrent].any():
            total = system.solve(rewards, guess)
            return Values.finite(total, lambda: system.error(rewards, total))
        gain = self.gain(rewards)
        excess = np.where(self._anchors, 0, rewards - gain)

        @cache
        def halves() -> tuple[Floats, Floats, Floats]:
            """The excess reward on the way to an anchor, its mean in each class, and that mean's reach."""
            to_anchor = system.solve(excess)
            offsets = self._class_means(to_anchor)
            return to_anchor, offsets, self._absorbed(offsets)

        def error() -> float:
            if gain.all():
                return 0.0
            # The error of the way to an anchor counts again in its mean, and the gain's at every step.
            to_anchor, offsets, offset = halves()
            steps = largest(system.solve(np.ones_like(rewards)))
            drift = 4 * self._transitions.rounding * largest(rewards) * steps
            return 2 * (system.error(excess, to_anchor) + drift) + system.error(offsets, offset)

        return Values(gain, lambda: halves()[0] - halves()[2], error)

    def gain(self, rewards: Floats) -> Floats:
        """The long-run reward per step from each node, counting nothing after an episode's end."""
        of_class = self._class_means(rewards)
        gain = self._absorbed(of_class)
        if self._is_unichain:
            return gain
        rises, falls = (reached(self._backwards, sign * of_class > 0) for sign in (1, -1))
        if (rises & falls).any():
            gain = zero_if_cancelled(gain, self._absorbed(np.abs(of_class)), GAIN_PRECISION)
        # Where only one sign can be reached, the graph settles what arithmetic might lose.
        sign = rises.astype(np.float64) - falls
        return np.where(rises & falls, gain, sign * np.maximum(sign * gain, FAINTEST_GAIN))

    @lazy
    def recurrent(self) -> Bools:
        """The nodes of the closed classes: those that are visited for ever once entered, at γ = 1."""
        ends = self._transitions.ends
        if self._gamma < 1:
            return np.zeros(len(ends), np.bool_)
        matrix, component = self._transitions.matrix, self._component
        source = component[row_of_entry(matrix)]
        closed = np.ones(len(ends), np.bool_)
        closed[source[source != component[matrix.indices]]] = False
        closed[component[ends > 0]] = False
        return closed[component]

    @lazy
    def _component(self) -> Numbers:
        return connected_components(self._transitions.matrix, connection="strong")[1]

    @lazy
    def _backwards(self) -> Matrix:
        return self._transitions.matrix.T.tocsr()

    @lazy
    def _anchors(self) -> Bools:
        """One node of each closed class: a busy one, so that the way back to it is short."""
        nodes = np.flatnonzero(self.recurrent)
        inflow = self._transitions.matrix[nodes][:, nodes].T.tocsr()
        visits = np.ones(len(nodes))
        for _ in range(30):
            visits += times(inflow, visits)
        busiest_first = nodes[np.argsort(-visits, kind="stable")]
        anchors = np.zeros_like(self.recurrent)
        anchors[busiest_first[np.unique(self._component[busiest_first], return_index=True)[1]]] = True
        return anchors

    @lazy
    def _system(self) -> System:
        """The chain, made to end at the anchors."""
        transitions = self._transitions
        if self.recurrent.any():
            first, *others = transitions.stages
            stages = without_rows(first, self._anchors), *others
            transitions = Transitions(stages, transitions.ends + self._anchors, transitions.order)
        return System(transitions, self._gamma)

    @lazy
    def _is_unichain(self) -> bool:
        return np.count_nonzero(self._anchors) == 1 and not self._transitions.ends.any()

    def _absorbed(self, at_anchors: Floats) -> Floats:
        """From each node, the expectation of the number at the first anchor reached."""
        if self._is_unichain:
            return np.full_like(at_anchors, at_anchors.sum())
        return self._system.solve(at_anchors)

    def _class_means(self, values: Floats) -> Floats:
        """The long-run mean of `values` in each closed class, at its anchor, and 0 elsewhere."""
        nodes, means = np.flatnonzero(self.recurrent), np.zeros_like(values)
        if len(nodes):
            terms, component = self._shares[nodes] * values[nodes], self._component[nodes]
            total = zero_if_cancelled(
                sums_by(component, terms), sums_by(component, np.abs(terms)), GAIN_PRECISION
            )
            means[self._anchors] = total[self._component[self._anchors]]
        return means

    @lazy
    def _shares(self) -> Floats:
        """The stationary distribution of each closed class: the visits between two visits to its anchor."""
        visits = self._system.solve(self._transitions.push(self._anchors.astype(np.float64)), transposed=True)
        visits = np.where(self.recurrent, np.maximum(visits, FAINTEST_GAIN), 1.0)
        shares: Floats = visits / sums_by(self._component, visits)[self._component]
        return shares
