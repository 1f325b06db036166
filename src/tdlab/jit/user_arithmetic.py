"""Where Numba's arithmetic on numbers differs from Python's, and the check or the correction for each.

`lower` is the lowering of `user_checks`, positioned at the operation.
"""

import math
import operator
from typing import Any, NamedTuple

import numpy as np
from numba.core import cgutils, types

ADDED_BOOLEANS = "True + True is 2 in Python and True in NumPy; write `1 * a + b` to count, or `a | b`"
_OVERFLOW = "a whole number passes 64 bits; use floats"
_WITH_OVERFLOW = {operator.add: "sadd", operator.sub: "ssub", operator.mul: "smul"}
_POWERS = (operator.pow, pow)
_SHIFTS = (operator.lshift, operator.rshift)
_CAN_OVERFLOW = (*_WITH_OVERFLOW, *_POWERS, *_SHIFTS, operator.neg, abs, operator.floordiv, divmod)
_TO_WHOLE = (int, round, math.floor, math.ceil, math.trunc)
_MATH_FUNCTIONS = [function for function in vars(math).values() if callable(function)]


class Operand(NamedTuple):
    type: Any
    value: Any


def check_operands(lower: Any, function: Any, operands: list[Operand], result_type: Any) -> None:
    """Stop before an operation whose result would be wrong."""
    if function is sum and isinstance(result_type, types.Integer):
        if isinstance(operands[0].type, types.IteratorType):
            lower.refuse("sum is given an iterator; add up in a loop")
        lower.require(lower.compute(_sum_fits, types.boolean, operands[0]), OverflowError, _OVERFLOW)
    if not operands or not all(map(_is_number, operands)):
        return
    if function is operator.invert and isinstance(operands[0].type, types.Boolean):
        lower.refuse("~ of True or False is one thing in Python and another in NumPy; write `not`")
    if function is operator.add and all(isinstance(kind, types.Boolean) for kind, _ in operands):
        lower.refuse(ADDED_BOOLEANS)
    if function in _TO_WHOLE or isinstance(function, types.NumberClass):
        check_conversion(lower, operands[0], result_type)
    elif function in _CAN_OVERFLOW and getattr(result_type, "dtype", result_type) == types.int64:
        for operand in operands:
            check_conversion(lower, operand, types.int64)
        _check_whole(lower, function, *(_cast(lower, operand, types.int64) for operand in operands))


def checked_result(lower: Any, function: Any, operands: list[Operand], result: Operand) -> Any:
    """The result as Python gives it, having stopped where Python raises."""
    if not operands or not all(map(_is_number, (*operands, result))):
        return result.value
    if isinstance(result.type, types.Float):
        if function is round and len(operands) == 2:
            rounded = _rounded(lower, operands[0], operands[1], result)
            return _cast(lower, Operand(types.float64, rounded), result.type)
        if function in _POWERS or function in _MATH_FUNCTIONS:
            _check_domain(lower, operands, result)
    elif function in (*_WITH_OVERFLOW, *_POWERS, operator.lshift, operator.neg):
        # NumPy stays within a narrow type, where Numba widens to 64 bits.
        kinds = {kind for kind, _ in operands if not isinstance(kind, types.Literal | types.Boolean)}
        if len(kinds) == 1 and (narrow := kinds.pop()).bitwidth < 64:
            check_conversion(lower, result, narrow)
    return result.value


def check_conversion(lower: Any, operand: Operand, to: Any) -> None:
    """Stop unless the number fits `to`, if that is a type of whole numbers."""
    kind = types.unliteral(operand.type)
    if not isinstance(to, types.Integer) or not isinstance(kind, types.Integer | types.Float) or kind == to:
        return
    builder, limits = lower.builder, np.iinfo(str(types.unliteral(to)))
    if isinstance(kind, types.Float):
        number = _cast(lower, operand, types.float64)
        above = builder.fcmp_ordered(">", number, number.type(limits.min - 1.0))
        below = builder.fcmp_ordered("<", number, number.type(limits.max + 1.0))
    else:
        number, own = operand.value, np.iinfo(str(kind))
        compare = builder.icmp_signed if kind.signed else builder.icmp_unsigned
        above = compare(">=", number, number.type(max(limits.min, own.min)))
        below = compare("<=", number, number.type(min(limits.max, own.max)))
    lower.require(builder.and_(above, below), OverflowError, f"the number does not fit in {limits.dtype}")


def _check_whole(lower: Any, function: Any, left: Any, right: Any = None) -> None:
    builder, whole = lower.builder, left.type
    compare, least = builder.icmp_signed, whole(-(2**63))
    if function in _WITH_OVERFLOW:
        outcome = getattr(builder, f"{_WITH_OVERFLOW[function]}_with_overflow")(left, right)
        fits = builder.not_(builder.extract_value(outcome, 1))
    elif function in (operator.neg, abs):
        fits = compare("!=", left, least)
    elif function in (operator.floordiv, divmod):
        fits = builder.or_(compare("!=", left, least), compare("!=", right, whole(-1)))
    elif function in _POWERS:
        reason = "a whole number is raised to a negative power; make it a float, as in 2.0 ** -n"
        lower.require(compare(">=", right, whole(0)), ValueError, reason)
        fits = lower.compute(_power_fits, types.boolean, *(Operand(types.int64, n) for n in (left, right)))
    else:
        lower.require(builder.icmp_unsigned("<", right, whole(64)), ValueError, "shift by 0 to 63 bits")
        if function is operator.rshift:
            return
        fits = compare("==", builder.ashr(builder.shl(left, right), right), left)
    lower.require(fits, OverflowError, _OVERFLOW)


def _check_domain(lower: Any, operands: list[Operand], result: Operand) -> None:
    """CPython's own test: NaN must come from NaN, and infinity from infinity."""
    builder, value = lower.builder, _cast(lower, result, types.float64)
    with cgutils.if_unlikely(builder, builder.not_(_is_finite(builder, value))):
        is_nan, explained = builder.fcmp_unordered("uno", value, value), cgutils.false_bit
        for number in (_cast(lower, operand, types.float64) for operand in operands):
            not_finite = builder.not_(_is_finite(builder, number))
            cause = builder.select(is_nan, builder.fcmp_unordered("uno", number, number), not_finite)
            explained = builder.or_(explained, cause)
        lower.require(explained, ValueError, "math domain or range error")


def _rounded(lower: Any, number: Operand, digits: Operand, result: Operand) -> Any:
    """Numba rounds number × 10^digits, a product that may have been rounded onto a tie."""
    builder, value = lower.builder, _cast(lower, number, types.float64)
    scale = lower.compute(_scale, types.float64, digits)
    product = builder.fmul(value, scale)
    error = builder.fma(value, scale, builder.fneg(product))
    parts = (product, error, scale, _cast(lower, result, types.float64))
    return lower.compute(_untied, types.float64, *(Operand(types.float64, part) for part in parts))


def _scale(digits: int) -> float:
    return 10.0**digits if 0 <= digits <= 22 else math.nan


def _untied(product: float, error: float, scale: float, rounded: float) -> float:
    return (product + math.copysign(0.5, error)) / scale if product % 1 == 0.5 and error != 0 else rounded


def _power_fits(base: int, exponent: int) -> bool:
    return bool(abs(float(base)) ** exponent < 9.22e18)


def _sum_fits(numbers: Any) -> bool:
    total = 0.0
    for number in numbers:
        total += number
    return abs(total) < 9.22e18


def _is_finite(builder: Any, number: Any) -> Any:
    return builder.fcmp_ordered("==", builder.fsub(number, number), number.type(0.0))


def _is_number(operand: Operand) -> bool:
    return isinstance(operand.type, types.Boolean | types.Integer | types.Float)


def _cast(lower: Any, operand: Operand, to: Any) -> Any:
    return lower.context.cast(lower.builder, operand.value, operand.type, to)
