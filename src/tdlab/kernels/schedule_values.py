"""The value of α, ε or the temperature at a given time."""

import math
from typing import Any

import numpy as np

from tdlab.jit.compiler import inline
from tdlab.jit.pointers import Pointer
from tdlab.jit.primitives import bit_length
from tdlab.kernels.run_state import BY_VISITS, CONSTANT, EXPONENTIAL, INVERSE, LINEAR
from tdlab.support.arrays import Floats


@inline
def scheduled(kind: int, schedule: Any, time: float) -> float:
    """`time` counts steps, episodes or visits."""
    start: float = schedule.start
    end: float = schedule.end
    rate: float = schedule.rate
    if kind == LINEAR:
        left = 1 - time * rate
        return end + (start - end) * left if left > 0 else end
    if kind == EXPONENTIAL:
        return max(end, start * math.exp(-time * rate))
    if kind == INVERSE:
        return max(end, start / (1 + time * rate))
    if kind == BY_VISITS:
        return min(end, start * math.pow(time, -rate))
    return start


@inline
def tick(kind: int, schedule: Any, steps: int) -> None:
    """Bring a schedule that goes by steps up to date, one step after it last was."""
    if kind == EXPONENTIAL and steps % 256:  # the formula now and then keeps rounding from adding up
        schedule.now = max(schedule.end, schedule.now * schedule.factor)
    elif kind != CONSTANT and kind < BY_VISITS:
        schedule.now = scheduled(kind, schedule, float(steps))


_BITS = 10
_POWERS_OF_TWO = 2**_BITS
_SERIES = _POWERS_OF_TWO + 64


def power_table(power: float) -> Floats:
    """With ω = `power`: n^−ω for small n and for the powers of two, and the series of (1 + x)^−ω."""
    small = np.arange(_POWERS_OF_TWO, dtype=np.float64).clip(1)
    series = np.cumprod([-(power + order) / (order + 1) for order in range(4)])
    return np.concatenate([small**-power, np.exp2(-power * np.arange(64)), series])


@inline
def by_visits(schedule: Any, powers: Pointer, visits: float) -> float:
    """`scheduled` for a count of visits, to 12 digits, without `pow`, which takes longer than a whole step.

    It writes n as m·2ᵏ·(1 + x), with m in the table and x tiny.
    """
    if schedule.rate == 1:
        return float(min(schedule.end, schedule.start / visits))
    table = powers + schedule.powers
    n = int(visits)
    k = bit_length(n >> _BITS)
    x = visits / ((n >> k) << k) - 1
    series = table + _SERIES
    rest = 1 + x * (series[0] + x * (series[1] + x * (series[2] + x * series[3])))
    return float(min(schedule.end, schedule.start * table[n >> k] * table[_POWERS_OF_TWO + k] * rest))
