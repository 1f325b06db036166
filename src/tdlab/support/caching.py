"""`functools.cache`, with the function's own signature."""

import functools
from collections.abc import Callable
from typing import Any, TypeVar, cast

F = TypeVar("F", bound=Callable[..., Any])


def cache(function: F) -> F:
    """mypy takes a class whose instances define `__hash__` for unhashable, so refuses the usual one."""
    return cast(F, functools.cache(function))
