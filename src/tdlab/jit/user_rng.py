"""The `rng` that a simulator's functions may take."""

import functools
from types import SimpleNamespace
from typing import Any, NamedTuple

import numba
import numpy as np
from numba.core import types
from numba.extending import overload_method

from tdlab.jit.pointers import Pointer
from tdlab.jit.rng import draw, fraction, gaussian

GENERATOR = np.dtype([("rng", np.uint64)])
"""How a run's record begins."""


class Rng(NamedTuple):
    """Draws from the run's own generator. The methods are those of NumPy's, one number at a time."""

    generator: Any

    def random(self) -> float:
        return fraction(draw(self.generator[0]))

    def uniform(self, low: float = 0.0, high: float = 1.0) -> float:
        return low + (high - low) * self.random()

    def normal(self, loc: float = 0.0, scale: float = 1.0) -> float:
        return loc + scale * gaussian(self.generator[0])

    def integers(self, low: int, high: int | None = None) -> int:
        """From `low` to `high` − 1, or from 0 to `low` − 1."""
        first, stop = (0, low) if high is None else (low, high)
        if stop <= first:
            raise ValueError("rng.integers was given an empty range")
        return first + int(self.random() * (stop - first))


RNG_TYPE = numba.typeof(Rng(Pointer(np.zeros(1, GENERATOR))))
_METHODS = Rng.random, Rng.uniform, Rng.normal, Rng.integers
_jitted = functools.cache(numba.njit)


def starting_at(state: int) -> Rng:
    """For compiled code."""
    return Rng(Pointer(np.array([state], GENERATOR)))


def replaying(state: int) -> SimpleNamespace:
    """Gives an uncompiled function the numbers that its compiled form drew from this state."""
    rng = Rng(np.array([state], GENERATOR))
    return SimpleNamespace(**{m.__name__: functools.partial(_jitted(m), rng) for m in _METHODS})


def _offer(method: Any) -> None:
    @overload_method(types.BaseNamedTuple, method.__name__)
    @functools.wraps(method)
    def implementation(rng: Any, *_: Any, **__: Any) -> Any:
        return method if rng.instance_class is Rng else None


for _method in _METHODS:
    _offer(_method)
