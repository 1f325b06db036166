"""The values of a Markov chain with rewards.

At γ = 1 a value is the limit of the discounted value as γ rises to 1. That is ±inf by the sign of the gain
(the long-run reward per step), and where the gain is 0 it is the bias: the expected total reward, or the mean
of the partial sums if these swing for ever.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache

import numpy as np
from scipy.sparse.csgraph import connected_components

from tdlab.exact.linalg.csr import Matrix, Numbers, reached, row_of_entry, sums_by, times, without_rows
from tdlab.exact.linalg.rounding import ROUNDING, TIED, largest, zero_if_cancelled
from tdlab.exact.linalg.solve_chain import System, Transitions
from tdlab.support.arrays import Bools, Floats
from tdlab.support.caching import lazy

GAIN_PRECISION = 1e-11
"""A gain this small beside the gains and losses that make it up counts as 0."""
FAINTEST_GAIN = 1e-200
"""Stands in for a gain that is known not to be 0 but is too small to compute."""


@dataclass(frozen=True, eq=False)
class Values:
    """A gain and a bias for each node, with bounds on their errors. The bias is worked out only if needed."""

    gain: Floats
    gain_errors: Floats
    find_bias: Callable[[], Floats]
    find_errors: Callable[[], Floats]

    @classmethod
    def finite(cls, total: Floats, errors: Callable[[], Floats]) -> "Values":
        zeros = np.zeros(len(total))
        return cls(zeros, zeros, lambda: total, errors)

    @property
    def _has_no_gain(self) -> bool:
        """True of what `finite` makes, and quicker than looking."""
        return self.gain is self.gain_errors

    @lazy
    def bias(self) -> Floats:
        """The value, wherever the gain is 0."""
        return self.find_bias()

    @lazy
    def errors(self) -> Floats:
        """Bounds on the error of the bias, wherever the gain is truly 0."""
        return self.find_errors()

    @property
    def total(self) -> Floats:
        if self._has_no_gain:
            return self.bias
        infinite = np.copysign(np.inf, self.gain)
        return infinite if self.gain.all() else np.where(self.gain == 0, self.bias, infinite)

    @property
    def in_doubt(self) -> bool:
        """Whether the sign of some gain is not known."""
        errors = self.gain_errors
        return bool(errors.any() and ((errors > 0) & (errors >= np.abs(self.gain))).any())

    @property
    def error_bound(self) -> float:
        """Holds for every finite total."""
        if self._has_no_gain:
            return float(self.errors.max(initial=0))
        return np.inf if self.in_doubt else self.largest_error

    @property
    def largest_error(self) -> float:
        """The same, taking the signs of the gains on trust."""
        return 0.0 if self.gain.all() else float(self.errors.max(where=self.gain == 0, initial=0))

    @property
    def accurate(self) -> bool:
        """Whether each gain, and the largest finite total, is known to nine digits."""
        if not (self.gain_errors <= TIED * np.abs(self.gain)).all():
            return False
        return bool(self.gain.all()) or self.largest_error <= TIED * largest(self.bias[self.gain == 0])

    def averaged(self, weights: Matrix, rewards: Floats | float = 0.0, gamma: float = 1.0) -> "Values":
        """rewards + γ · weights @ values, in which infinities are weighed by their gains."""
        return self._mapped(
            lambda x: times(weights, x), weights.shape[0], lambda: np.diff(weights.indptr), rewards, gamma
        )

    def mean(self, nodes: Numbers, probabilities: Floats) -> "Values":
        """One entry, for starting at each of `nodes` with its probability."""
        # NumPy adds pairwise, so a long sum has few roundings in a row.
        return self._mapped(
            lambda x: (probabilities * x[nodes]).sum(keepdims=True),
            1,
            lambda: min(len(nodes), 50) + abs(probabilities.sum() - 1) / ROUNDING,
        )

    def _mapped(
        self,
        mean: Callable[[Floats], Floats],
        size: int,
        roundings: Callable[[], Numbers | float],
        rewards: Floats | float = 0.0,
        gamma: float = 1.0,
    ) -> "Values":
        gain = gain_errors = np.zeros(size)
        if not self._has_no_gain:
            sizes = mean(np.abs(self.gain))
            gain = zero_if_cancelled(mean(self.gain), sizes, GAIN_PRECISION)
            gain_errors = mean(self.gain_errors) + GAIN_PRECISION * (sizes - np.abs(gain))
        return Values(
            gain,
            gain_errors,
            lambda: rewards + gamma * mean(self.bias),
            lambda: mean(self.errors) + ROUNDING * roundings() * mean(np.abs(self.bias)),
        )


class Chain:
    """Gives the values of any rewards on one chain, at one discount."""

    def __init__(self, transitions: Transitions, gamma: float) -> None:
        self._transitions = transitions
        self._gamma = gamma

    def values(self, rewards: Floats, errors: Floats | None = None, guess: Floats | None = None) -> Values:
        """`errors` are those of the rewards, beyond rounding."""
        system, recurrent = self._system, self.recurrent
        reward_errors = np.zeros_like(rewards) if errors is None else errors
        if not rewards[recurrent].any() and not reward_errors[recurrent].any():
            total = system.solve(rewards, guess)
            return Values.finite(total, lambda: system.errors(rewards, total, reward_errors))
        gain, gain_errors = self._gain(rewards, reward_errors)
        excess = np.where(self._anchors, 0, rewards - gain)

        @cache
        def halves() -> tuple[Floats, Floats, Floats]:
            """The excess reward on the way to an anchor, its mean in each class, and that mean's reach."""
            to_anchor = system.solve(excess)
            offsets = self._class_means(to_anchor)
            return to_anchor, offsets, self._absorbed(offsets)

        def bias_errors() -> Floats:
            to_anchor, offsets, offset = halves()
            on_the_way = system.errors(excess, to_anchor, reward_errors + gain_errors)
            # The error of the way to an anchor counts again in its mean.
            in_means = self._class_means(on_the_way + GAIN_PRECISION * np.abs(to_anchor))
            return on_the_way + system.errors(offsets, offset, in_means)

        return Values(gain, gain_errors, lambda: halves()[0] - halves()[2], bias_errors)

    def _gain(self, rewards: Floats, errors: Floats) -> tuple[Floats, Floats]:
        """The long-run reward per step from each node, counting nothing after an ending, and its errors."""
        class_errors = self._class_means(GAIN_PRECISION * np.abs(rewards) + errors)
        of_class = zero_if_cancelled(self._class_means(rewards), class_errors, 1)
        gain = self._absorbed(of_class)
        if self._is_unichain:
            return gain, self._absorbed(class_errors)
        rises, falls = (reached(self._backwards, sign * of_class > 0) for sign in (1, -1))
        unsure = reached(self._backwards, (of_class == 0) & (class_errors > 0)) | (rises & falls)
        # Where only one sign can be reached, the graph settles what arithmetic might lose.
        sign = rises.astype(np.float64) - falls
        signed = sign * np.maximum(sign * gain, FAINTEST_GAIN)
        share = largest(class_errors[of_class != 0] / of_class[of_class != 0])
        if not unsure.any():
            return signed, share * np.abs(signed)
        gain_errors = np.maximum(self._absorbed(class_errors), FAINTEST_GAIN)
        gain = np.where(rises & falls, zero_if_cancelled(gain, gain_errors, 1), signed)
        return gain, np.where(unsure, gain_errors, share * np.abs(signed))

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
            transitions = replace(transitions, stages=stages, ends=transitions.ends + self._anchors)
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
            total = sums_by(self._component[nodes], self._shares[nodes] * values[nodes])
            means[self._anchors] = total[self._component[self._anchors]]
        return means

    @lazy
    def _shares(self) -> Floats:
        """The stationary distribution of each closed class: the visits between two visits to its anchor."""
        visits = self._system.solve(self._transitions.push(self._anchors.astype(np.float64)), transposed=True)
        visits = np.where(self.recurrent, np.maximum(visits, FAINTEST_GAIN), 1.0)
        shares: Floats = visits / sums_by(self._component, visits)[self._component]
        return shares
