"""The `rng` that users' compiled functions may take."""

import functools
import inspect
import math
from types import SimpleNamespace
from typing import Any, NamedTuple

import numba
import numpy as np
from numba.core import types
from numba.core.typing.templates import infer_getattr, make_overload_method_template
from numba.extending import overload
from numba.np.random import distributions, generator_core

from tdlab.jit import user_builtins  # noqa: F401  # `choice` indexes ranges, and tuples of mixed numbers
from tdlab.jit.compiler import helper
from tdlab.jit.pointers import Pointer
from tdlab.jit.rng import draw, fraction, gaussian

GENERATOR = np.dtype([("rng", np.uint64)])
"""How a run's record begins."""


class Rng(NamedTuple):
    """Draws from the run's own generator, one number at a time. The methods are those of NumPy's.

    Numba's ports of NumPy's samplers do the work, and take this as their bit generator.
    """

    generator: Any

    def random(self) -> float:
        return fraction(draw(self.generator[0]))

    def uniform(self, low: float = 0.0, high: float = 1.0) -> float:
        return low + (high - low) * self.random()

    def integers(self, low: int, high: int | None = None, endpoint: bool = False) -> int:
        """From `low` to `high` − 1, or from 0 to `low` − 1. With `endpoint`, one further."""
        first, stop = (0, low + endpoint) if high is None else (low, high + endpoint)
        _require(first < stop)
        return first + int(self.random() * (stop - first))

    def choice(self, a: Any, p: Any = None) -> Any:
        """One of `a`, or a number below it."""
        options = _options(a)
        if p is None:
            return options[self.integers(len(options))]
        _require(len(p) == len(options))
        point, total, chosen = self.random(), 0.0, 0
        for index in range(len(p)):
            _require(p[index] >= 0)
            chosen = index if p[index] > 0 and total <= point else chosen
            total += p[index]
        _require(abs(total - 1) < 1e-6)
        return options[chosen]

    def standard_normal(self) -> float:
        return gaussian(self.generator[0])

    def normal(self, loc: float = 0.0, scale: float = 1.0) -> float:
        _require(scale >= 0)
        return loc + scale * self.standard_normal()

    def lognormal(self, mean: float = 0.0, sigma: float = 1.0) -> float:
        return math.exp(self.normal(mean, sigma))

    def exponential(self, scale: float = 1.0) -> Any:
        _require(scale >= 0)
        return distributions.random_exponential(self, scale)

    def gamma(self, shape: float, scale: float = 1.0) -> Any:
        _require(shape >= 0 and scale >= 0)
        return distributions.random_gamma(self, float(shape), scale)

    def beta(self, a: float, b: float) -> Any:
        _require(a > 0 and b > 0)
        return distributions.random_beta(self, float(a), float(b))

    def weibull(self, a: float) -> Any:
        _require(a >= 0)
        return distributions.random_weibull(self, float(a))

    def triangular(self, left: float, mode: float, right: float) -> Any:
        _require(left <= mode <= right and left < right)
        return distributions.random_triangular(self, float(left), float(mode), float(right))

    def poisson(self, lam: float = 1.0) -> int:
        _require(0 <= lam < 1e18)
        return int(distributions.random_poisson(self, float(lam)))

    def binomial(self, n: int, p: float) -> int:
        _require(n >= 0 and 0 <= p <= 1)
        return int(distributions.random_binomial(self, int(n), float(p)))

    def negative_binomial(self, n: float, p: float) -> int:
        _require(n > 0 and 0 < p <= 1)
        return self.poisson(self.gamma(n, (1 - p) / p))

    def geometric(self, p: float) -> int:
        _require(1e-15 < p <= 1)
        return int(distributions.random_geometric(self, float(p)))


RNG_TYPE = numba.typeof(Rng(Pointer(np.zeros(1, GENERATOR))))
_METHODS = [
    method for name, method in vars(Rng).items() if inspect.isfunction(method) and not name.startswith("_")
]
_jitted = functools.cache(numba.njit)


def starting_at(state: int) -> Rng:
    """For compiled code."""
    return Rng(Pointer(np.array([state], GENERATOR)))


def replaying(state: int) -> Any:
    """Gives an uncompiled function the numbers that its compiled form drew from this state."""
    rng = Rng(np.array([state], GENERATOR))
    methods: Any = SimpleNamespace(**{m.__name__: functools.partial(_jitted(m), rng) for m in _METHODS})
    methods.choice = functools.partial(Rng.choice, methods)  # it may choose among objects of any kind
    return methods


@helper
def _require(condition: Any) -> None:
    if not condition:
        raise ValueError("a parameter of the distribution is out of range")


def _options(a: Any) -> Any:
    return range(a) if isinstance(a, int | np.integer) else a


@overload(_options)
def _compiled_options(a):  # type: ignore[no-untyped-def]
    return (lambda a: range(a)) if isinstance(a, types.Integer) else lambda a: a


def _is_rng(kind: Any) -> bool:
    return getattr(kind, "instance_class", None) is Rng


@overload(generator_core.next_double)
def _next_double(bitgen):  # type: ignore[no-untyped-def]
    return (lambda bitgen: bitgen.random()) if _is_rng(bitgen) else None


@overload(generator_core.next_uint64)
def _next_uint64(bitgen):  # type: ignore[no-untyped-def]
    return (lambda bitgen: draw(bitgen.generator[0])) if _is_rng(bitgen) else None


def _offer(method: Any) -> None:
    """`overload_method` would hide the field of that name, such as `gamma`, in every other named tuple."""

    @functools.wraps(method)
    def implementation(rng: Any, *_: Any, **__: Any) -> Any:
        return method if _is_rng(rng) else None

    template = make_overload_method_template(types.BaseNamedTuple, method.__name__, implementation, "never")
    resolve = template._resolve
    template._resolve = lambda self, kind, name: resolve(self, kind, name) if _is_rng(kind) else None
    infer_getattr(template)
    overload(implementation)(implementation)


for _method in _METHODS:
    _offer(_method)
