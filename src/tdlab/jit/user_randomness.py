"""Refusing users' code that draws from a generator which no seed of tdlab's controls."""

import random
from types import FunctionType, ModuleType
from typing import Any

import numpy as np

from tdlab.jit.bytecode import is_users, outer_values, references
from tdlab.jit.user_errors import Wording, place

GENERATORS = (random.Random, np.random.RandomState, np.random.Generator, np.random.BitGenerator)


def refuse_other_generators(function: Any, wording: Wording, seen: tuple[Any, ...] = ()) -> None:
    """For code that runs as it is. `Copier` does the same for code that it copies."""
    outer = outer_values(function)
    for (name, *attributes), line in references(function.__code__):
        value = outer.get(name)
        refuse_if_random(value, attributes, place(function.__code__, line), wording)
        if isinstance(value, FunctionType) and is_users(value.__module__) and value not in seen:
            refuse_other_generators(value, wording, (*seen, value))


def refuse_if_random(value: Any, attributes: list[str], where: str, wording: Wording) -> None:
    if _is_random(value, attributes):
        raise wording.refusal(
            f"{where} draws random numbers that no seed of tdlab's controls; {wording.randomness}"
        )


def _is_random(value: Any, attributes: list[str]) -> bool:
    """Whether `value` or, through modules, `value.attributes` is a generator or a library's sampler."""
    is_module = isinstance(value, ModuleType)
    module = value.__name__ if is_module else getattr(value, "__module__", None)
    if f"{module}.".startswith(("random.", "numpy.random.", "secrets.")):
        return True
    if is_module and attributes:
        return _is_random(getattr(value, attributes[0], None), attributes[1:])
    return isinstance(getattr(value, "__self__", value), GENERATORS)
