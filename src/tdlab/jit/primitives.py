"""The few machine operations that Numba does not offer.

Each is a Python function that says what it means, followed by the instructions that compiled code uses.
"""

import ctypes
from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np
from llvmlite import ir
from numba.core import cgutils, types
from numba.core.typing.templates import AbstractTemplate, infer_global
from numba.extending import lower_builtin

T = TypeVar("T")


def typed(function: Any, signature: Callable[..., Any]) -> None:
    """`signature` is given the types of a call's arguments, and gives None unless it accepts them."""

    class Typing(AbstractTemplate):
        key = function

        def generic(self, args: Any, keywords: Any) -> Any:
            return None if keywords else signature(*args)

    infer_global(function, types.Function(Typing))


def lowers(function: Any, signature: Callable[..., Any]) -> Callable[[Any], Any]:
    """Compile calls of `function` with the decorated emitter of instructions."""
    typed(function, signature)
    decorator: Callable[[Any], Any] = lower_builtin(function, types.VarArg(types.Any))
    return decorator


def call_llvm(builder: Any, name: str, result: Any, *arguments: Any) -> Any:
    kind = ir.FunctionType(result, [argument.type for argument in arguments])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), arguments)


def either(condition: Any, if_true: T, if_false: T) -> T:
    """A choice without a branch, for conditions that come from a coin."""
    return if_true if condition else if_false


@lowers(either, lambda condition, if_true, if_false: if_true(types.boolean, if_true, if_true))
def _either(context: Any, builder: Any, _: Any, args: Any) -> Any:
    chosen = builder.select(*args)
    chosen.set_metadata("unpredictable", builder.module.add_metadata([]))
    return chosen


def rarely(condition: Any) -> bool:
    """The condition itself. The compiler gives the registers and the straight path to the other case."""
    return bool(condition)


@lowers(rarely, lambda condition: types.boolean(types.boolean))
def _rarely(context: Any, builder: Any, _: Any, args: Any) -> Any:
    return call_llvm(builder, "llvm.expect.i1", cgutils.bool_t, args[0], cgutils.false_bit)


def opaque(number: int) -> int:
    """The number itself. The compiler cannot see where it came from, and so rearranges nothing across it."""
    return number


@lowers(opaque, lambda number: types.int64(types.int64))
def _opaque(context: Any, builder: Any, _: Any, args: Any) -> Any:
    return builder.asm(ir.FunctionType(args[0].type, [args[0].type]), "", "=r,0", args, side_effect=False)


def prefetch(pointer: Any) -> None:
    """Ask for the cache line at `pointer`, without waiting for it."""


@lowers(prefetch, types.none)
def _prefetch(context: Any, builder: Any, _: Any, args: Any) -> None:
    address = builder.bitcast(args[0], cgutils.voidptr_t)
    call_llvm(builder, "llvm.prefetch.p0", ir.VoidType(), address, *map(cgutils.int32_t, (0, 3, 1)))


def high_product(left: Any, right: Any) -> Any:
    """The upper half of the 128-bit product of two unsigned numbers."""
    return np.uint64(int(left) * int(right) >> 64)


@lowers(high_product, lambda left, right: types.uint64(types.uint64, types.uint64))
def _high_product(context: Any, builder: Any, _: Any, args: Any) -> Any:
    wide = ir.IntType(128)
    product = builder.mul(builder.zext(args[0], wide), builder.zext(args[1], wide))
    return builder.trunc(builder.lshr(product, wide(64)), ir.IntType(64))


def _of_whole_number(_: Any) -> Any:
    return types.int64(types.int64)


def count_bits(bits: int) -> int:
    return int(bits).bit_count()


@lowers(count_bits, _of_whole_number)
def _count_bits(context: Any, builder: Any, _: Any, args: Any) -> Any:
    return builder.ctpop(args[0])


def lowest_bit(bits: int) -> int:
    """The place of the lowest bit that is set, or 64."""
    return (bits & -bits).bit_length() - 1 if bits else 64


@lowers(lowest_bit, _of_whole_number)
def _lowest_bit(context: Any, builder: Any, _: Any, args: Any) -> Any:
    return builder.cttz(args[0], cgutils.false_bit)


def bit_length(bits: int) -> int:
    return int(bits).bit_length()


@lowers(bit_length, _of_whole_number)
def _bit_length(context: Any, builder: Any, _: Any, args: Any) -> Any:
    return builder.sub(args[0].type(64), builder.ctlz(args[0], cgutils.false_bit))


SimulatorEntry = ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.c_void_p, ctypes.c_int64)
"""void f(double *simulation, uint64_t *rng, int64_t action)"""


def call_simulator(address: int, simulation: Any, run: Any, action: int) -> None:
    """Call a `SimulatorEntry`. A run's record begins with its generator."""
    SimulatorEntry(address)(simulation, run.address, action)


@lowers(call_simulator, lambda address, simulation, run, _: types.none(address, simulation, run, types.int64))
def _call_simulator(context: Any, builder: Any, _: Any, args: Any) -> None:
    passed = [args[1], builder.bitcast(args[2], ir.IntType(64).as_pointer()), args[3]]
    kind = ir.FunctionType(ir.VoidType(), [argument.type for argument in passed])
    builder.call(builder.inttoptr(args[0], kind.as_pointer()), passed)
