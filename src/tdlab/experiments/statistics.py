"""Statistics of a number that was measured once in each of many runs.

NaN marks a run without a measurement. It is counted as missing, and the rest describe the other runs.
"""

from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike

from tdlab.support.arrays import Bools, Floats, Ints
from tdlab.support.confidence_interval import margin_of_error

WORST_SHARE = 0.05
MIN_RUNS = 30
RUNS_PER_SQUARED_SKEW = 25
"""Student's interval is trusted from 30 runs, and from 25·skewness² (Cochran's rule)."""


class Summary(NamedTuple):
    """Each field is a number, or an array of them where many sets of runs were summarised at once."""

    runs: Any
    """How many runs have a measurement."""
    missing: Any
    infinite: Any
    """How many measurements are ±inf. If any is, the mean, its interval and `sd` are NaN: use the median."""
    mean: Any
    low: Any
    high: Any
    """The 95% confidence interval for the mean. It shrinks as runs are added."""
    median: Any
    iqm: Any
    """The interquartile mean: that of the middle half of the runs."""
    sd: Any
    p5: Any
    p95: Any
    """The spread of single runs: their standard deviation, and their 5th and 95th percentiles."""
    worst: Any
    """The mean of the lowest 5% of runs."""
    doubtful: Any
    """Whether the runs are too few, or too skewed, for the interval to cover 95% of the time."""


class Moments(NamedTuple):
    """Enough of some runs to give their mean and its interval, and to be joined with those of other runs."""

    runs: Ints
    mean: Floats
    squares: Floats
    """The sum of squared distances from the mean."""

    @classmethod
    def of(cls, samples: Floats, axis: int = 0) -> Self:
        """Of the runs along `axis`. For curves, pass (runs, points)."""
        runs = samples.shape[axis]
        with np.errstate(invalid="ignore", divide="ignore", over="ignore"):
            mean = samples.sum(axis, keepdims=True) / runs
            count = np.full(mean.shape, runs)
            gaps = samples - mean
            if np.isnan(mean).any():
                present = ~np.isnan(samples)
                count = present.sum(axis, keepdims=True)
                mean = np.where(present, samples, 0.0).sum(axis, keepdims=True) / count
                gaps = np.where(present, samples - mean, 0.0)
            return cls(count.squeeze(axis), mean.squeeze(axis), np.square(gaps, out=gaps).sum(axis))

    def joined(self, other: Self) -> Self:
        """The moments of both sets of runs (Chan, Golub and LeVeque's update)."""
        runs = self.runs + other.runs
        with np.errstate(invalid="ignore", divide="ignore", over="ignore"):
            ours, theirs = (np.where(part.runs > 0, part.mean, 0.0) for part in (self, other))
            gap, weight = theirs - ours, other.runs / runs
            between = np.where(runs > 0, gap * gap * self.runs * weight, 0.0)
            mean = np.where(np.isfinite(gap), ours + gap * weight, ours + theirs)
        return type(self)(runs, mean, self.squares + other.squares + between)

    @property
    def sd(self) -> Floats:
        with np.errstate(invalid="ignore", divide="ignore"):
            return np.where(self.runs > 1, np.sqrt(self.squares / (self.runs - 1)), np.nan)

    @property
    def interval(self) -> tuple[Floats, Floats]:
        """The 95% confidence interval for the mean."""
        margin = margin_of_error(self.sd, self.runs)
        return self.mean - margin, self.mean + margin


def summarise(samples: ArrayLike) -> Summary:
    """Summarise the runs along the last axis. For a difference paired by run, pass `one - other`."""
    ordered = np.sort(np.asarray(samples, np.float64), axis=-1)
    infinite = np.isinf(ordered).sum(axis=-1)
    moments = Moments.of(ordered, axis=-1)
    moments = moments._replace(mean=np.where(infinite > 0, np.nan, moments.mean))
    runs = moments.runs
    with np.errstate(invalid="ignore", divide="ignore", over="ignore"):
        scaled = (ordered - moments.mean[..., None]) / np.sqrt(moments.squares / runs)[..., None]
        skewness = np.nansum(scaled * scaled * scaled, axis=-1) / runs
    skewed = runs < np.maximum(MIN_RUNS, RUNS_PER_SQUARED_SKEW * skewness**2)
    fields = (
        *(runs, ordered.shape[-1] - runs, infinite, moments.mean, *moments.interval),
        _quantile(ordered, runs, 0.5),
        _mean_between(ordered, runs, 0.25, 0.75),
        moments.sd,
        _quantile(ordered, runs, 0.05),
        _quantile(ordered, runs, 0.95),
        _mean_between(ordered, runs, 0, WORST_SHARE),
        skewed & (runs > 1) & (infinite == 0),
    )
    return Summary._make(np.asarray(field).item() if ordered.ndim == 1 else field for field in fields)


def paired_gaps(ones: Floats, others: Floats) -> Floats:
    """Run by run. Two policies that both never end are level, though -inf minus -inf is NaN."""
    with np.errstate(invalid="ignore"):
        return np.where(ones == others, 0.0, ones - others)


def surely_behind(leader: Floats, others: Floats, comparisons: int) -> Bools:
    """Which of (settings, runs) score less than the leader's (runs,), beyond chance.

    The tests are paired: Student's, or the sign test where a score is infinite. They share a level of 2.5%
    (Bonferroni), since a leader picked from many is ahead of some by luck alone.
    """
    from scipy.special import bdtr, stdtr

    gaps = paired_gaps(leader, others)
    moments, losses, wins = Moments.of(gaps, axis=-1), (gaps > 0).sum(axis=-1), (gaps < 0).sum(axis=-1)
    with np.errstate(invalid="ignore", divide="ignore"):
        student = stdtr(moments.runs - 1, -moments.mean / moments.sd * np.sqrt(moments.runs))
    p_values = np.where(np.isinf(gaps).any(axis=-1), bdtr(wins, wins + losses, 0.5), student)
    behind: Bools = p_values < 0.025 / max(comparisons, 1)
    return behind


def quantiles(samples: Floats, *shares: float) -> list[Floats]:
    """Of the runs along the last axis."""
    ordered = np.sort(samples, axis=-1)
    return [_quantile(ordered, (~np.isnan(ordered)).sum(axis=-1), share) for share in shares]


def interval_warning(summary: Summary) -> str | None:
    """A sentence for the report, if the interval of one set of runs should not be taken at its word."""
    if not summary.doubtful:
        return None
    few = summary.runs < MIN_RUNS
    cause = f"There are only {summary.runs} runs" if few else "A few runs lie far from the rest"
    return (
        f"{cause}, so the interval may hold the true mean less than 95% of the time. "
        "Add runs, or go by the median."
    )


def _quantile(ordered: Floats, runs: Ints, share: float) -> Floats:
    """Interpolated between neighbours as NumPy's is, but right where some are infinite."""
    place = np.maximum(runs - 1, 0) * share
    below, above = (
        np.take_along_axis(ordered, rounded(place).astype(np.int64)[..., None], -1)[..., 0]
        for rounded in (np.floor, np.ceil)
    )
    with np.errstate(invalid="ignore"):
        return np.where(below == above, below, below * (1 - place % 1) + above * (place % 1))


def _mean_between(ordered: Floats, runs: Ints, first: float, last: float) -> Floats:
    """The mean of the runs between two shares of the ranking. A run that straddles an edge counts in part."""
    ranks, runs = np.arange(ordered.shape[-1]), np.asarray(runs)[..., None]
    weights = (np.minimum(ranks + 1, runs * last) - np.maximum(ranks, runs * first)).clip(0)
    with np.errstate(invalid="ignore", divide="ignore"):
        mean: Floats = np.where(weights > 0, ordered * weights, 0.0).sum(axis=-1) / weights.sum(axis=-1)
    return mean
