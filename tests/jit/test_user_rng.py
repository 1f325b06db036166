import numba
import numpy as np
import pytest
from scipy import stats

from tdlab.jit.user_rng import replaying, starting_at

DRAWS = 20_000
DISTRIBUTIONS = [
    stats.expon(scale=2),
    stats.gamma(0.5, scale=3),
    stats.gamma(4),
    stats.beta(2, 0.5),
    stats.lognorm(0.5, scale=np.e),
    stats.weibull_min(1.5),
    stats.triang(0.25, 1, 4),
    stats.poisson(3),
    stats.poisson(80),
    stats.binom(10, 0.7),
    stats.binom(500, 0.3),
    stats.nbinom(3, 0.4),
    stats.geom(0.1),
    stats.randint(0, 4),
    stats.rv_discrete(values=([-1, 3, 7], [0.2, 0.5, 0.3])),
]


@numba.njit
def draws(rng, table):
    for row in table:
        row[0], row[1], row[2] = rng.exponential(2.0), rng.gamma(0.5, scale=3.0), rng.gamma(4.0, scale=1.0)
        row[3], row[4], row[5] = rng.beta(2.0, 0.5), rng.lognormal(1.0, 0.5), rng.weibull(1.5)
        row[6], row[7], row[8] = rng.triangular(1, 2, 5), rng.poisson(3.0), rng.poisson(80.0)
        row[9], row[10] = rng.binomial(10, 0.7), rng.binomial(500, 0.3)
        row[11], row[12] = rng.negative_binomial(3.0, 0.4), rng.geometric(0.1)
        row[13], row[14] = rng.choice(4), rng.choice((-1, 0, 3, 7), p=(0.2, 0, 0.5, 0.3))


def test_each_draw_has_its_distribution():
    table = np.zeros((DRAWS, len(DISTRIBUTIONS)))
    draws(starting_at(1), table)
    for column, distribution in zip(table.T, DISTRIBUTIONS, strict=True):
        points = np.unique(column)
        observed = np.searchsorted(np.sort(column), points, "right") / DRAWS
        # By the DKW inequality, a true sampler fails this with probability 2·exp(−2 × 2.5²), under 1e-5.
        assert np.abs(observed - distribution.cdf(points)).max() < 2.5 / np.sqrt(DRAWS)


def test_probabilities_must_add_up():
    assert replaying(0).choice(["a", "b"], p=[0, 1]) == "b"
    with pytest.raises(ValueError, match="out of range"):
        replaying(0).choice(2, p=[0.5, 0.4])
