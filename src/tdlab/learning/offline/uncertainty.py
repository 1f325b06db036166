"""95% intervals for a value on a log, and for its gain over the log's own policy."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import stdtrit

from tdlab.formats.csv.trajectory_csv import Steps
from tdlab.learning.offline.empirical_model import EmpiricalModel, Fit
from tdlab.support.arrays import Floats, Ints

Interval = tuple[float, float]
_BLOCKS = 60
_MIN_UNITS = 20
_MIN_FOR_RANGE = 30
_NEGLIGIBLE = 1e-12
"""An occupancy that is only the solver's rounding."""


def clusters_of(steps: Steps) -> Ints:
    """Numbers for groups of steps that are nearly independent: units, episodes, or blocks of a long run."""
    if steps.unit.max() + 1 >= _MIN_UNITS:
        return steps.unit
    begins, longest = steps.first, -(-len(steps.state) // _BLOCKS)
    edges = np.flatnonzero(np.append(begins, True))
    for episode in np.flatnonzero(np.diff(edges) > longest):
        begins[edges[episode] : edges[episode + 1] : longest] = True
    begins[0] = False
    return np.cumsum(begins)


@dataclass(frozen=True, eq=False)
class Uncertainty:
    model: EmpiricalModel
    fit: Fit
    clusters: Ints
    n_starts: int
    """The number of episodes behind the start distribution, or 0 if that was given."""
    whole: EmpiricalModel
    """The log of which `model` may be a part. A part that misses a rare reward would look too sure."""
    whole_fit: Fit
    enough: int = 0
    """A pair with fewer visits is scarce."""
    policy_variance: float = 0.0
    """That of the policy's own value, where it copies frequencies from the log."""

    @cached_property
    def interval(self) -> Interval:
        fit = self.fit
        low, high = self._around(fit.value, fit.errors, self.whole_fit.errors, fit.occupancy, fit.v)
        least, most = self._limits
        return float(np.clip(low, least, fit.value)), float(np.clip(high, fit.value, most))

    @cached_property
    def gain(self) -> tuple[float, Interval]:
        """Both policies are valued on the same steps, so much of their error cancels."""
        fit, own = self.fit, self.model.behaviour
        with np.errstate(invalid="ignore"):
            gain = fit.value - own.value
            low, high = self._around(
                gain,
                fit.errors - own.errors,
                self.whole_fit.errors - self.whole.behaviour.errors,
                fit.occupancy - own.occupancy,
                fit.v - own.v,
            )
        span = np.ptp(self._limits)
        return gain, (float(np.maximum(low, -span)), float(np.minimum(high, span)))

    @cached_property
    def widening(self) -> tuple[Floats, Floats]:
        """(states, actions): how far each pair lowers and raises the ends, for going beyond the data.

        A pair never tried may be worth anything within the bounds. Where the policy leans on scarce pairs,
        their errors are added up rather than averaged: they all point one way if the log chose the policy.
        """
        model, fit = self.model, self.fit
        used = fit.occupancy > _NEGLIGIBLE
        leaning = np.maximum(fit.occupancy - 2 * model.behaviour.occupancy, 0) * (model.visits < self.enough)
        scarce = leaning * np.sqrt(self._target_variance / np.maximum(model.visits, 1))
        with np.errstate(invalid="ignore"):
            low, high = (fit.occupancy * np.abs(bound - fit.q) for bound in self.whole.bounds)
        below, above = (np.where(used, np.where(model.tried, scarce, untried), 0) for untried in (low, high))
        return below, above

    @cached_property
    def pairs_that_widen(self) -> Ints:
        """Those that widen the interval most come first, or where that is infinite, those most used."""
        total = np.add(*self.widening).ravel()
        pairs = np.flatnonzero(total > 0)
        return pairs[np.lexsort((-self.fit.occupancy.ravel()[pairs], -total[pairs]))]

    @property
    def _limits(self) -> Interval:
        """A few steps do not show the range of the rewards."""
        return self.whole.bounds if len(self.whole.pair) >= _MIN_FOR_RANGE else (-np.inf, np.inf)

    @property
    def _target_variance(self) -> float:
        return max(self.fit.target_variance, self.whole_fit.target_variance)

    def _around(
        self, centre: float, errors: Floats, whole_errors: Floats, occupancy: Floats, v: Floats
    ) -> Interval:
        if not np.isfinite(centre):
            return (-np.inf, np.inf) if self.model.start.any() else (np.nan, np.nan)
        model = self.model
        count = np.count_nonzero(np.bincount(self.clusters))
        if count < 2:
            return -np.inf, np.inf
        # Errors are uncorrelated if the state is Markov. Summing them by cluster allows for when it is not.
        by_cluster = np.square(np.bincount(self.clusters, errors)).sum() * count / (count - 1)
        variance = max(
            by_cluster, errors @ errors, whole_errors @ whole_errors * len(whole_errors) / len(errors)
        )
        # A few visits understate a pair's spread, so each pair gets one more, as spread as the whole log.
        variance += (
            self._target_variance * np.square(occupancy[model.tried] / model.visits[model.tried]).sum()
        )
        if self.n_starts > 1:
            starts = model.start > 0
            variance += model.start[starts] @ np.square(v[starts] - centre) / (self.n_starts - 1)
        margin = stdtrit(count - 1, 0.975) * np.sqrt(variance + self.policy_variance)
        below, above = self.widening
        return float(centre - margin - below.sum()), float(centre + margin + above.sum())
