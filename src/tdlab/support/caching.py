"""Caches that `functools` lacks."""

import functools
from collections.abc import Callable
from typing import Any, TypeVar, cast
from weakref import WeakKeyDictionary

T = TypeVar("T")
F = TypeVar("F", bound=Callable[..., Any])


def cache(function: F) -> F:
    """`functools.cache`, typed. mypy refuses the usual one a class whose instances define `__hash__`."""
    return cast(F, functools.cache(function))


def weak_cache(function: F) -> F:
    """Keep each result for as long as the first argument lives. A result must not refer to that argument."""
    results: WeakKeyDictionary[Any, dict[Any, Any]] = WeakKeyDictionary()

    @functools.wraps(function)
    def cached(owner: Any, *arguments: Any) -> Any:
        known = results.setdefault(owner, {})
        if arguments not in known:
            known[arguments] = function(owner, *arguments)
        return known[arguments]

    return cast(F, cached)


class lazy(functools.cached_property[T]):  # noqa: N801
    """`cached_property` without the lock that, in Python 3.11, makes all instances wait for one another."""

    def __get__(self, instance: Any, owner: Any = None) -> T:  # type: ignore[override]
        if instance is None:
            return self  # type: ignore[return-value]
        value = instance.__dict__[self.attrname] = self.func(instance)
        return value
