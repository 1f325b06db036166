"""A Vec4: four floats in one vector register. Rows of action values are read four at a time.

They add, subtract and multiply with each other and with floats, item by item. In Python they are arrays.
"""

import operator
from fractions import Fraction
from typing import Any

import numpy as np
from llvmlite import ir
from numba.core import types
from numba.extending import lower_builtin, models, register_model

from tdlab.jit.pointers import Pointer
from tdlab.jit.primitives import call_llvm, lowers, typed

WIDTH = 4
Vec4 = Any

_FLOATS = ir.VectorType(ir.DoubleType(), WIDTH)
_INTS = ir.VectorType(ir.IntType(64), WIDTH)
_INT32 = ir.IntType(32)


class _Vec4Type(types.Type):
    pass


_vec4 = _Vec4Type("Vec4")


@register_model(_Vec4Type)
class _Vec4Model(models.PrimitiveModel):
    def __init__(self, manager: Any, vec4: Any) -> None:
        super().__init__(manager, vec4, _FLOATS)


def _shuffled(builder: Any, vector: Any, order: list[int]) -> Any:
    return builder.shuffle_vector(vector, vector, ir.VectorType(_INT32, len(order))(order))


def _spread(builder: Any, value: Any) -> Any:
    if isinstance(value.type, ir.VectorType):
        return value
    blank = ir.VectorType(value.type, WIDTH)(ir.Undefined)
    return _shuffled(builder, builder.insert_element(blank, value, _INT32(0)), [0] * WIDTH)


def _select_larger(builder: Any, left: Any, right: Any) -> Any:
    return builder.select(builder.fcmp_ordered(">", left, right), left, right)


def _define(operation: Any, instruction: str) -> None:
    typed(operation, lambda *args: _vec4(*args) if set(args) - {types.float64} == {_vec4} else None)

    @lower_builtin(operation, _vec4, _vec4)
    @lower_builtin(operation, _vec4, types.float64)
    @lower_builtin(operation, types.float64, _vec4)
    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        return getattr(builder, instruction)(*(_spread(builder, value) for value in args))


_define(operator.add, "fadd")
_define(operator.sub, "fsub")
_define(operator.mul, "fmul")


def repeated(value: float) -> Vec4:
    return np.full(WIDTH, value)


@lowers(repeated, lambda value: _vec4(types.float64))
def _repeated(context: Any, builder: Any, _: Any, args: Any) -> Any:
    return _spread(builder, args[0])


def load(pointer: Pointer, count: int, filler: float) -> Vec4:
    """The first `count` floats at `pointer` (four at most), and `filler` in the other places."""
    loaded = repeated(filler)
    loaded[:count] = pointer.array.flat[: min(count, WIDTH)]
    return loaded


@lowers(load, lambda pointer, count, filler: _vec4(pointer, types.int64, types.float64))
def _load(context: Any, builder: Any, _: Any, args: Any) -> Any:
    """Part of a vector is read in halves: a masked load would wait for stores to the places it leaves out."""
    pointer, count, filler = args[0], _spread(builder, args[1]), _spread(builder, args[2])
    wanted = builder.icmp_signed("<", _INTS(list(range(WIDTH))), count)

    def masked(*places: int) -> Any:
        mask, rest = (_shuffled(builder, vector, list(places)) for vector in (wanted, filler))
        address = builder.bitcast(builder.gep(pointer, [_INT32(places[0])]), rest.type.as_pointer())
        name = f"llvm.masked.load.v{len(places)}f64.p0"
        return call_llvm(builder, name, rest.type, address, _INT32(8), mask, rest)

    return builder.shuffle_vector(masked(0, 1), masked(2, 3), ir.VectorType(_INT32, WIDTH)([0, 1, 2, 3]))


def store(pointer: Pointer, vector: Vec4) -> None:
    pointer.array.flat[:WIDTH] = vector


@lowers(store, types.none)
def _store(context: Any, builder: Any, _: Any, args: Any) -> None:
    builder.store(args[1], builder.bitcast(args[0], _FLOATS.as_pointer()), align=8)


def larger(left: Vec4, right: Vec4) -> Vec4:
    """The larger of the two, item by item."""
    return np.where(left > right, left, right)


@lowers(larger, _vec4)
def _larger(context: Any, builder: Any, _: Any, args: Any) -> Any:
    return _select_larger(builder, *args)


def largest(vector: Vec4) -> Vec4:
    """The largest item, in all four places."""
    return repeated(vector.max())


@lowers(largest, _vec4)
def _largest(context: Any, builder: Any, _: Any, args: Any) -> Any:
    two = _select_larger(builder, _shuffled(builder, args[0], [0, 1]), _shuffled(builder, args[0], [2, 3]))
    return _shuffled(builder, _select_larger(builder, two, _shuffled(builder, two, [1, 0])), [0, 1, 0, 1])


def first(vector: Vec4) -> float:
    return float(vector[0])


@lowers(first, types.float64)
def _first(context: Any, builder: Any, _: Any, args: Any) -> Any:
    return builder.extract_element(args[0], _INT32(0))


def at_least(vector: Vec4, bar: Vec4) -> int:
    """A number whose bit i says whether item i reaches the bar."""
    return int((vector >= bar) @ (1, 2, 4, 8))


@lowers(at_least, types.int64)
def _at_least(context: Any, builder: Any, _: Any, args: Any) -> Any:
    reached = builder.bitcast(builder.fcmp_ordered(">=", *args), ir.IntType(WIDTH))
    return builder.zext(reached, ir.IntType(64))


def zero_below(vector: Vec4, key: Vec4, bar: Vec4) -> Vec4:
    """The items of `vector` where `key` reaches the bar, and 0 elsewhere."""
    return np.where(key >= bar, vector, 0.0)


@lowers(zero_below, _vec4)
def _zero_below(context: Any, builder: Any, _: Any, args: Any) -> Any:
    return builder.select(builder.fcmp_ordered(">=", *args[1:]), args[0], _FLOATS([0.0] * WIDTH))


def multiply_add(left: Vec4 | float, right: Vec4 | float, added: Vec4 | float) -> Vec4:
    """left·right + added, rounded once where the processor can."""
    triples: Any = np.broadcast(left, right, added)
    return np.array([float(Fraction(a) * Fraction(b) + Fraction(c)) for a, b, c in triples])


@lowers(multiply_add, _vec4)
def _multiply_add(context: Any, builder: Any, _: Any, args: Any) -> Any:
    return call_llvm(builder, "llvm.fmuladd.v4f64", _FLOATS, *(_spread(builder, value) for value in args))


def total(vector: Vec4) -> float:
    return float((vector[0] + vector[2]) + (vector[1] + vector[3]))


@lowers(total, types.float64)
def _total(context: Any, builder: Any, _: Any, args: Any) -> Any:
    two = builder.fadd(_shuffled(builder, args[0], [0, 1]), _shuffled(builder, args[0], [2, 3]))
    return builder.fadd(*(builder.extract_element(two, _INT32(place)) for place in (0, 1)))


def low_bits_as_exponent(vector: Vec4) -> Vec4:
    """Move the lowest bits of each float into its exponent field."""
    return (vector.view(np.int64) << 52).view(np.float64)


@lowers(low_bits_as_exponent, _vec4)
def _low_bits_as_exponent(context: Any, builder: Any, _: Any, args: Any) -> Any:
    return builder.bitcast(builder.shl(builder.bitcast(args[0], _INTS), _INTS([52] * WIDTH)), _FLOATS)


def with_item(vector: Vec4, place: int, value: float) -> Vec4:
    return np.where(np.arange(WIDTH) == place, value, vector)


@lowers(with_item, lambda vector, place, value: _vec4(vector, types.int64, types.float64))
def _with_item(context: Any, builder: Any, _: Any, args: Any) -> Any:
    return builder.insert_element(args[0], args[2], args[1])
