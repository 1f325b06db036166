"""Structs that stand for a row of numbers, and that users can treat as a NumPy array.

Indexing, `len`, `@` and the usual reductions go to the struct's own methods, and cost nothing. Any other use
gets a read-only copy as a real array: see `user_rows`.
"""

import operator
from collections.abc import Iterator
from numbers import Integral
from typing import Any

import numpy as np
from numba.core import types
from numba.extending import overload
from numpy.lib.mixins import NDArrayOperatorsMixin

from tdlab.jit.compiler import ALLOCATING, INLINE
from tdlab.jit.faults import fault, require
from tdlab.jit.primitives import lowers
from tdlab.jit.structs import StructType, compiled_with

REDUCTIONS = {
    np.max: "max",
    np.amax: "max",
    np.argmax: "argmax",
    np.min: "min",
    np.mean: "mean",
    np.sum: "sum",
}
"""The row's own method for each."""
_ONE_ROW = "a table is indexed by one state, a whole number, as in q[s] or q[s, a]"
_WRONG_LENGTH = fault("a row takes one number, or one for each action")
_IN_PLACE = {
    operator.iadd: operator.add,
    operator.isub: operator.sub,
    operator.imul: operator.mul,
    operator.itruediv: operator.truediv,
}


class Indexed:
    """`x[i]` is `x.item(i)`, and `x[i, j]` is `x.pair((i, j))`. Assigning calls `set_item` or `set_pair`."""

    def __getitem__(self: Any, index: Any) -> Any:
        if isinstance(index, tuple):
            first, second = index
            if not isinstance(first, Integral):
                raise TypeError(_ONE_ROW)
            return self.item(first)[second] if isinstance(second, slice) else self.pair(index)
        if not isinstance(index, Integral) and not isinstance(self, ArrayLike):
            raise TypeError(_ONE_ROW)
        return self.item(index) if isinstance(index, Integral) else as_array(self)[index]

    def __setitem__(self: Any, index: Any, value: Any) -> None:
        if not hasattr(self, "set_item"):
            raise TypeError("this row cannot be assigned to; take a .copy() of it")
        if isinstance(index, tuple) and isinstance(index[1], slice):
            _set_slice(self, index, value)
        else:
            (self.set_pair if isinstance(index, tuple) else self.set_item)(index, value)


class ArrayLike(Indexed, NDArrayOperatorsMixin):
    """A subclass gives `size` and `item`. One that weighs others gives `expectation`, which serves `@`."""

    def max(self: Any) -> float:
        return float(self.item(self.argmax()))

    def argmax(self: Any) -> int:
        best = 0
        for index in range(1, self.size):
            if self.item(index) > self.item(best):
                best = index
        return best

    def min(self: Any) -> float:
        least = np.inf
        for index in range(self.size):
            least = min(least, self.item(index))
        return least

    def sum(self: Any) -> float:
        total = 0.0
        for index in range(self.size):
            total += self.item(index)
        return total

    def mean(self: Any) -> float:
        return float(self.sum() / self.size)

    @compiled_with(ALLOCATING)
    def dot(self: Any, other: Any) -> Any:
        return self @ other

    def __len__(self: Any) -> int:
        return int(self.size)

    def __iter__(self: Any) -> Iterator[float]:
        return map(self.item, range(self.size))

    def __repr__(self) -> str:
        return repr(as_array(self))

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or not hasattr(np.ndarray, name):
            raise AttributeError(f"a row of numbers has no attribute {name!r}")
        return getattr(as_array(self), name)

    def __matmul__(self, other: Any) -> Any:
        return _product(type(self), type(other))(self, other)

    def __array__(self, dtype: Any = None, copy: Any = None) -> Any:
        return np.array(list(self), dtype)

    def __array_ufunc__(self, ufunc: Any, method: str, *inputs: Any, **keywords: Any) -> Any:
        keywords |= {"out": tuple(map(as_array, keywords["out"]))} if "out" in keywords else {}
        return getattr(ufunc, method)(*map(as_array, inputs), **keywords)

    def __array_function__(self, function: Any, _: Any, args: Any, keywords: Any) -> Any:
        if function in REDUCTIONS and len(args) == 1 and not keywords:
            return getattr(self, REDUCTIONS[function])()
        return function(*map(as_array, args), **keywords)


def as_array(value: Any) -> Any:
    """A read-only copy of an `ArrayLike`. Anything else stays as it is."""
    return _copied(value) if isinstance(value, ArrayLike) else value


def broadcast(values: Any, index: int, size: int) -> float:
    """An item of a row of that size, for which one number can stand."""
    return (_itself if np.ndim(values) == 0 else _item_of)(values, index, size)


def _itself(values: Any, index: int, size: int) -> float:
    return float(values)


def _item_of(values: Any, index: int, size: int) -> float:
    require(len(values) == size, _WRONG_LENGTH)
    return float(values[index])


def _copied(row: Any) -> Any:
    array = np.empty(row.size)
    for index in range(row.size):
        array[index] = row.item(index)
    return _read_only(array)


def _read_only(array: Any) -> Any:
    array.flags.writeable = False
    return array


@lowers(_read_only, lambda array: array.copy(readonly=True)(array))
def _same_value(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    context.nrt.incref(builder, signature.return_type, args[0])
    return args[0]


def _product(left: type, right: type) -> Any:
    if issubclass(left, ArrayLike) and issubclass(right, ArrayLike):
        if hasattr(left, "expectation") and not hasattr(right, "expectation"):
            return lambda left, right: left.expectation(right)
        if hasattr(right, "expectation") and not hasattr(left, "expectation"):
            return lambda left, right: right.expectation(left)
    return _product_of_arrays


def _product_of_arrays(left: Any, right: Any) -> Any:
    return (as_array(left) * as_array(right)).sum()


# The same again for compiled code, which chooses by the types of the arguments.


def _class_of(kind: Any) -> Any:
    return kind.python if isinstance(kind, StructType) else object


def _is_row(kind: Any) -> bool:
    return issubclass(_class_of(kind), ArrayLike)


def _overload(function: Any, options: dict[str, Any] = INLINE) -> Any:
    return overload(function, jit_options=options, strict=False)


@_overload(as_array, ALLOCATING)
def _as_array(value: Any) -> Any:
    return _copied if _is_row(value) else lambda value: value


@_overload(operator.matmul, ALLOCATING)
def _matmul_of_arrays(left: Any, right: Any) -> Any:
    product = _product(_class_of(left), _class_of(right))
    return product if (_is_row(left) or _is_row(right)) and product is _product_of_arrays else None


@_overload(operator.matmul)
def _matmul(left: Any, right: Any) -> Any:
    product = _product(_class_of(left), _class_of(right))
    return None if product is _product_of_arrays else product


@_overload(broadcast)
def _broadcast(values: Any, index: Any, size: Any) -> Any:
    return _itself if isinstance(values, types.Number | types.Boolean) else _item_of


def _change_in_place_by(in_place: Any, operation: Any) -> None:
    """`q[s] += x` and the like, for the rows that can be assigned to."""

    def change(row: Any, other: Any) -> Any:
        for index in range(row.size):
            row[index] = operation(row[index], broadcast(other, index, row.size))
        return row

    setattr(ArrayLike, f"__{in_place.__name__}__", change)
    _overload(in_place)(lambda row, other: change if _is_row(row) else None)


for _in_place, _operation in _IN_PLACE.items():
    _change_in_place_by(_in_place, _operation)


@_overload(len)
def _len(row: Any) -> Any:
    return _class_of(row).size.fget if _is_row(row) else None


def _slices_a_row(container: Any, index: Any) -> bool:
    """As in `q[s, 1:]`."""
    sliced = isinstance(index, types.Tuple) and len(index) == 2 and isinstance(index[1], types.SliceType)
    return sliced and hasattr(_class_of(container), "pair")


def _accessor(container: Any, index: Any, prefix: str) -> Any:
    parts = tuple(index) if isinstance(index, types.BaseTuple) else (index,)
    if issubclass(_class_of(container), Indexed) and all(isinstance(part, types.Integer) for part in parts):
        return getattr(container.python, prefix + {1: "item", 2: "pair"}.get(len(parts), "?"), None)
    return None


@_overload(operator.getitem)
def _get(container: Any, index: Any) -> Any:
    return _accessor(container, index, "")


@_overload(operator.setitem)
def _set(container: Any, index: Any, value: Any) -> Any:
    if _slices_a_row(container, index):
        return _set_slice
    if hasattr(_class_of(container), "pair") and isinstance(index, types.Integer):
        return container.python.set_item
    return _accessor(container, index, "set_") if isinstance(value, types.Number | types.Boolean) else None


def _set_slice(container: Any, index: Any, value: Any) -> None:
    actions = range(*index[1].indices(container.shape[1]))
    for place, action in enumerate(actions):
        container[index[0], action] = broadcast(value, place, len(actions))


@_overload(operator.getitem, ALLOCATING | {"boundscheck": True})
def _get_many(container: Any, index: Any) -> Any:
    if _is_row(container) and isinstance(index, types.SliceType | types.Array):
        return lambda container, index: as_array(container)[index]
    if _slices_a_row(container, index):
        return lambda container, index: as_array(container.item(index[0]))[index[1]]
    return None


def _reduce_by(function: Any, name: str) -> None:
    _overload(function)(lambda row: getattr(row.python, name) if _is_row(row) else None)


for _function, _name in (REDUCTIONS | {max: "max"}).items():
    _reduce_by(_function, _name)
