"""Where Numba, even with `boundscheck`, trusts an index or a shape that NumPy checks.

`lower` is the lowering of `user_checks`, positioned at the operation.
"""

import operator
from typing import Any

import numba
import numpy as np
from numba.core import cgutils, ir, types

from tdlab.jit.user_arithmetic import ADDED_BOOLEANS, Operand

_UNCHECKED = (
    np.take_along_axis,
    np.frombuffer,
    np.lib.stride_tricks.as_strided,
    numba.carray,
    numba.farray,
)


def checked_index(lower: Any, container: Operand, index: Operand) -> Operand:
    if isinstance(container.type, types.NumpyFlatType):
        index = Operand(types.intp, lower.compute(_flat_position, types.intp, container, index))
        inside = lower.builder.icmp_signed(">=", index.value, cgutils.intp_t(0))
        lower.require(inside, IndexError, "index is out of bounds")
    elif isinstance(container.type, types.Array):
        parts = [index]
        if isinstance(index.type, types.BaseTuple):
            parts = list(map(Operand, index.type, cgutils.unpack_tuple(lower.builder, index.value)))
        axis = 0
        for part in parts:
            if isinstance(part.type, types.Array) and part.type.dtype == types.boolean:
                for own, size in zip(_shape(lower, container)[axis:], _shape(lower, part), strict=False):
                    same = lower.builder.icmp_signed("==", own, size)
                    lower.require(same, IndexError, "the mask does not have the array's shape")
            skipped = container.type.ndim - len(parts) + 1 if part.type == types.ellipsis else 1
            axis += 0 if part.type == types.none else skipped
    return index


def check_expression(lower: Any, expr: Any, function: Any, operands: list[Operand]) -> None:
    if function in _UNCHECKED or (expr.op == "getattr" and expr.attr == "ctypes"):
        lower.refuse(f"compiled, {getattr(function, '__name__', 'ctypes')} would not check its indices")
    if expr.op == "getiter" and isinstance(lower.typeof(expr.value.name), types.Set):
        lower.refuse("compiled, a set would come in another order; use a tuple")
    if expr.op == "arrayexpr":
        _check_fused(lower, expr.expr)
    elif expr.op == "inplace_binop" and isinstance(operands[0].type, types.Array):
        _check_broadcast(lower, operands[0], operands[1:])
    elif isinstance(function, np.ufunc) and len(operands) > function.nin:
        _check_broadcast(lower, operands[function.nin], operands[: function.nin])


def _check_broadcast(lower: Any, output: Operand, inputs: list[Operand]) -> None:
    builder = lower.builder
    for array in (operand for operand in inputs if isinstance(operand.type, types.Array)):
        fits = cgutils.bool_t(array.type.ndim <= output.type.ndim)
        for own, size in zip(_shape(lower, output)[::-1], _shape(lower, array)[::-1], strict=False):
            matches = (builder.icmp_signed("==", size, other) for other in (own, size.type(1)))
            fits = builder.and_(fits, builder.or_(*matches))
        lower.require(fits, ValueError, "the shapes of the arrays do not match")


def _check_fused(lower: Any, tree: Any) -> None:
    """`tree` is a fused expression on arrays: (function, arguments), a variable or a constant."""
    if not isinstance(tree, tuple):
        return
    function, arguments = tree
    kinds = [_item_type(lower, part) for part in arguments]
    if function in (operator.add, np.add) and all(isinstance(kind, types.Boolean) for kind in kinds):
        lower.refuse(ADDED_BOOLEANS)
    if function in (operator.pow, np.power) and all(isinstance(kind, types.Integer) for kind in kinds):
        exponent = arguments[1]
        if isinstance(exponent, tuple):
            lower.refuse("an exponent of whole numbers is computed in place; give it a name, or use floats")
        valid = (
            cgutils.bool_t(exponent.value >= 0)
            if isinstance(exponent, ir.Const)
            else lower.compute(_none_negative, types.boolean, lower.operand(exponent))
        )
        lower.require(valid, ValueError, "whole numbers are raised to a negative power")
    for argument in arguments:
        _check_fused(lower, argument)


def _item_type(lower: Any, tree: Any) -> Any:
    if isinstance(tree, tuple):
        typing, (function, arguments) = lower.context.typing_context, tree
        arrays = tuple(types.Array(_item_type(lower, part), 1, "C") for part in arguments)
        return typing.resolve_function_type(typing.resolve_value_type(function), arrays, {}).return_type.dtype
    kind = numba.typeof(tree.value) if isinstance(tree, ir.Const) else lower.typeof(tree.name)
    return types.unliteral(getattr(kind, "dtype", kind))


def _shape(lower: Any, array: Operand) -> list[Any]:
    fields = lower.context.make_array(array.type)(lower.context, lower.builder, array.value)
    return list(cgutils.unpack_tuple(lower.builder, fields.shape))


def _flat_position(flat: Any, index: int) -> int:
    """Negative if it is out of range."""
    return index + len(flat) if index < 0 else index if index < len(flat) else -1


def _none_negative(numbers: Any) -> Any:
    return np.all(np.asarray(numbers) >= 0)
