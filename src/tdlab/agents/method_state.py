"""State of a method's own. Declare it in the class; each run then has a copy, which is saved with it.

class Example(tdlab.Sarsa):
    average = tdlab.Number()
    second = tdlab.Table()
    buffer = tdlab.Array("capacity", 4)
"""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from tdlab.errors import InputError, check_count, check_flag, check_number

Size = int | str
"""A count, or the name of one: "states", "actions", a setting, or "transitions" (room for all)."""


@dataclass(frozen=True)
class State:
    initial: float
    shape: tuple[Size, ...] = ()
    whole: bool = False
    below: Size | None = None
    """Whole numbers that are used as indices lie under this. A saved file is checked against it."""
    averaged: bool = False

    def __post_init__(self) -> None:
        check_number("the initial value", self.initial)
        if self.whole:
            check_count("the initial value", self.initial, -(2**62))
        for size in (*self.shape, self.below):
            if size is not None and not isinstance(size, str):
                check_count("a size", size)

    if TYPE_CHECKING:

        def __get__(self, agent: Any, kind: Any) -> Any: ...
        def __set__(self, agent: Any, value: Any) -> None: ...


class Number(State):
    """A float or, with `dtype=int`, a whole number."""

    def __init__(self, initial: float = 0, dtype: type = float, below: Size | None = None) -> None:
        super().__init__(initial, (), _is_whole(dtype), below)


class Array(State):
    """A NumPy array of up to three dimensions. A size is a count, "states", "actions" or a setting's name."""

    def __init__(
        self, *shape: Any, initial: float = 0, dtype: type = float, below: Size | None = None
    ) -> None:
        sizes = tuple(shape[0]) if len(shape) == 1 and isinstance(shape[0], tuple | list) else shape
        if not 1 <= len(sizes) <= 3:
            raise InputError(f"an Array has {len(sizes)} sizes; give one, two or three.")
        super().__init__(initial, sizes, _is_whole(dtype), below)


class Table(State):
    """Another table like `q`, over the same features.

    An `averaged` one starts as `q` does, and the agent's Q is then the mean of them all.
    """

    def __init__(self, initial: float = 0, averaged: bool = False) -> None:
        super().__init__(initial, averaged=check_flag("averaged", averaged))


def _is_whole(dtype: type) -> bool:
    if dtype not in (int, float, np.int64, np.float64):
        raise InputError(f"dtype is {dtype!r}; give float or int.")
    return dtype in (int, np.int64)
