"""A state or an observation (a number, a tuple of numbers or an array) as a row of floats, and back."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numba.core import cgutils, types
from numba.extending import intrinsic, overload

LARGEST_WHOLE = 2.0**53
"""Beyond it a float no longer holds every whole number."""


def flatten(value: Any) -> Any:
    """The numbers in `value`, in order."""
    if isinstance(value, tuple):
        return [number for part in value for number in flatten(part)]
    return np.ravel(value).tolist()


def shaped_like(example: Any, numbers: Any) -> Any:
    """The inverse of `flatten`: a value of the same form and types as `example`."""
    return _rebuilt(example, iter(numbers))


def widened(example: Any, kind: Any) -> Any:
    """`example` with types that also hold any value of the Numba type `kind`; None if their forms differ."""
    if isinstance(example, tuple):
        if not isinstance(kind, types.BaseTuple) or len(kind) != len(example):
            return None
        parts = [widened(part, part_kind) for part, part_kind in zip(example, kind, strict=True)]
        return (
            None if any(part is None or np.ndim(part) for part in _leaves(parts)) else _like(example, parts)
        )
    if isinstance(example, np.ndarray):
        if not isinstance(kind, types.Array) or kind.ndim != example.ndim:
            return None
        widest = widened(example.dtype.type(0), kind.dtype)
        return None if widest is None else example.astype(type(widest), order="C")
    if not isinstance(example, int | float | np.integer | np.floating | np.bool_):
        return None
    if not isinstance(kind, types.Boolean | types.Integer | types.Float):
        return None
    if isinstance(example, float | np.floating) or isinstance(kind, types.Float):
        return float(example)
    both_flags = isinstance(example, bool | np.bool_) and isinstance(kind, types.Boolean)
    return bool(example) if both_flags else int(example)


def _leaves(parts: Any) -> list[Any]:
    return [leaf for part in parts for leaf in (_leaves(part) if isinstance(part, tuple) else [part])]


def _like(example: Any, parts: list[Any]) -> Any:
    return example._make(parts) if hasattr(example, "_make") else tuple(parts)


def _rebuilt(example: Any, numbers: Iterator[float]) -> Any:
    if isinstance(example, tuple):
        return _like(example, [_rebuilt(part, numbers) for part in example])
    if isinstance(example, np.ndarray):
        return np.fromiter(numbers, np.float64, example.size).astype(example.dtype).reshape(example.shape)
    return type(example)(next(numbers))


@overload(flatten, jit_options={"forceinline": True})
def _compiled_flatten(value):  # type: ignore[no-untyped-def]
    if isinstance(value, types.Array):
        return lambda value: value.ravel()
    return lambda value: _as_floats(value)


@overload(shaped_like, jit_options={"forceinline": True})
def _compiled_shaped_like(example, numbers):  # type: ignore[no-untyped-def]
    if not isinstance(example, types.Array):
        return lambda example, numbers: _from_floats(example, numbers)

    def fill(example, numbers):  # type: ignore[no-untyped-def]
        array = np.empty(example.shape, example.dtype)
        for index in range(array.size):
            array.flat[index] = numbers[index]
        return array

    return fill


def _leaf_types(kind: Any) -> list[Any]:
    if isinstance(kind, types.BaseTuple):
        return [leaf for part in kind for leaf in _leaf_types(part)]
    return [kind]


@intrinsic
def _as_floats(typing: Any, value: Any) -> Any:
    floats = types.UniTuple(types.float64, len(_leaf_types(value)))

    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        def leaves(kind: Any, item: Any) -> list[Any]:
            if not isinstance(kind, types.BaseTuple):
                return [context.cast(builder, item, kind, types.float64)]
            parts = zip(kind, cgutils.unpack_tuple(builder, item, len(kind)), strict=True)
            return [leaf for part in parts for leaf in leaves(*part)]

        return context.make_tuple(builder, floats, leaves(value, args[0]))

    return floats(value), emit


@intrinsic
def _from_floats(typing: Any, example: Any, numbers: Any) -> Any:
    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        places = iter(range(len(_leaf_types(example))))

        def read(kind: Any) -> Any:
            if isinstance(kind, types.BaseTuple):
                return context.make_tuple(builder, kind, [read(part) for part in kind])
            number = builder.load(cgutils.gep(builder, args[1], next(places)))
            return context.cast(builder, number, types.float64, kind)

        return read(example)

    return example(example, numbers), emit
