"""A block: four floats in one vector register. Rows of action values are read a block at a time.

Blocks add, subtract and multiply with each other and with floats, item by item.
"""

import operator
from typing import Any

from llvmlite import ir
from numba.core import cgutils, types
from numba.core.typing.templates import AbstractTemplate, infer_global
from numba.extending import intrinsic, lower_builtin, models, register_model

WIDTH = 4
Block = Any

_FLOATS = ir.VectorType(ir.DoubleType(), WIDTH)
_INTS = ir.VectorType(ir.IntType(64), WIDTH)
_INT32 = ir.IntType(32)


class _BlockType(types.Type):
    pass


_block = _BlockType("Block")


@register_model(_BlockType)
class _BlockModel(models.PrimitiveModel):
    def __init__(self, manager: Any, block: Any) -> None:
        super().__init__(manager, block, _FLOATS)


def _shuffled(builder: Any, vector: Any, order: list[int]) -> Any:
    return builder.shuffle_vector(vector, vector, ir.VectorType(_INT32, len(order))(order))


def _spread(builder: Any, value: Any) -> Any:
    if isinstance(value.type, ir.VectorType):
        return value
    blank = ir.VectorType(value.type, WIDTH)(ir.Undefined)
    return _shuffled(builder, builder.insert_element(blank, value, _INT32(0)), [0] * WIDTH)


def _larger(builder: Any, left: Any, right: Any) -> Any:
    return builder.select(builder.fcmp_ordered(">", left, right), left, right)


def _define(operation: Any, instruction: str) -> None:
    @infer_global(operation)
    class Typing(AbstractTemplate):
        def generic(self, args: Any, _: Any) -> Any:
            return _block(*args) if _block in args and set(args) <= {_block, types.float64} else None

    @lower_builtin(operation, _block, _block)
    @lower_builtin(operation, _block, types.float64)
    @lower_builtin(operation, types.float64, _block)
    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        return getattr(builder, instruction)(*(_spread(builder, value) for value in args))


_define(operator.add, "fadd")
_define(operator.sub, "fsub")
_define(operator.mul, "fmul")


@intrinsic
def repeated(typing: Any, value: Any) -> Any:
    """A block of four equal floats."""
    return _block(types.float64), lambda context, builder, _, args: _spread(builder, args[0])


@intrinsic
def load(typing: Any, flat: Any, count: Any, filler: Any) -> Any:
    """The first `count` floats of `flat` (four at most), and `filler` in the other places."""

    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        wanted = builder.icmp_signed("<", _INTS(list(range(WIDTH))), _spread(builder, args[1]))
        passed = [
            builder.bitcast(args[0], _FLOATS.as_pointer()),
            _INT32(8),
            wanted,
            _spread(builder, args[2]),
        ]
        kind = ir.FunctionType(_FLOATS, [argument.type for argument in passed])
        masked_load = cgutils.get_or_insert_function(builder.module, kind, "llvm.masked.load.v4f64.p0")
        return builder.call(masked_load, passed)

    return _block(flat, types.int64, types.float64), emit


@intrinsic
def store(typing: Any, flat: Any, block: Any) -> Any:
    """Write all four floats."""

    def emit(context: Any, builder: Any, _: Any, args: Any) -> None:
        builder.store(args[1], builder.bitcast(args[0], _FLOATS.as_pointer()), align=8)

    return types.none(flat, _block), emit


@intrinsic
def larger(typing: Any, left: Any, right: Any) -> Any:
    """The larger of two blocks, item by item."""
    return _block(_block, _block), lambda context, builder, _, args: _larger(builder, *args)


@intrinsic
def largest(typing: Any, block: Any) -> Any:
    """The largest item, in all four places."""

    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        two = _larger(builder, _shuffled(builder, args[0], [0, 1]), _shuffled(builder, args[0], [2, 3]))
        return _shuffled(builder, _larger(builder, two, _shuffled(builder, two, [1, 0])), [0, 1, 0, 1])

    return _block(_block), emit


@intrinsic
def first(typing: Any, block: Any) -> Any:
    return types.float64(_block), lambda context, builder, _, args: builder.extract_element(
        args[0], _INT32(0)
    )


@intrinsic
def at_least(typing: Any, block: Any, bar: Any) -> Any:
    """A number whose bit i says whether item i reaches the bar."""

    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        reached = builder.bitcast(builder.fcmp_ordered(">=", *args), ir.IntType(WIDTH))
        return builder.zext(reached, ir.IntType(64))

    return types.int64(_block, _block), emit


@intrinsic
def count_bits(typing: Any, bits: Any) -> Any:
    return types.int64(types.int64), lambda context, builder, _, args: builder.ctpop(args[0])


@intrinsic
def lowest_bit(typing: Any, bits: Any) -> Any:
    """The place of the lowest bit that is set."""
    return types.int64(types.int64), lambda context, builder, _, args: builder.cttz(
        args[0], cgutils.false_bit
    )


@intrinsic
def bit_length(typing: Any, bits: Any) -> Any:
    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        return builder.sub(args[0].type(64), builder.ctlz(args[0], cgutils.false_bit))

    return types.int64(types.int64), emit


@intrinsic
def multiply_add(typing: Any, left: Any, right: Any, added: Any) -> Any:
    """left·right + added, in one instruction where the processor has it. Any of them may be a float."""

    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        kind = ir.FunctionType(_FLOATS, [_FLOATS] * 3)
        fused = cgutils.get_or_insert_function(builder.module, kind, "llvm.fmuladd.v4f64")
        return builder.call(fused, [_spread(builder, value) for value in args])

    return _block(left, right, added), emit


@intrinsic
def total(typing: Any, block: Any) -> Any:
    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        two = builder.fadd(_shuffled(builder, args[0], [0, 1]), _shuffled(builder, args[0], [2, 3]))
        return builder.fadd(*(builder.extract_element(two, _INT32(place)) for place in (0, 1)))

    return types.float64(_block), emit


@intrinsic
def low_bits_as_exponent(typing: Any, block: Any) -> Any:
    """Move the lowest bits of each float into its exponent field."""

    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        return builder.bitcast(builder.shl(builder.bitcast(args[0], _INTS), _INTS([52] * WIDTH)), _FLOATS)

    return _block(_block), emit
