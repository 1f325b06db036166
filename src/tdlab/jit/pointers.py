"""Arrays as bare pointers, and the few machine operations that Numba does not offer.

A Numba array is seven words, and each signed index is tested for being negative. A `Pointer` is one word
and tests nothing, so whoever fills one must have checked what it will be indexed with.
"""

import operator
from typing import Any, Self

import numba
from llvmlite import ir
from numba.core import cgutils, types
from numba.core.typing.templates import AbstractTemplate, infer_global
from numba.extending import NativeValue, intrinsic, lower_builtin, models, register_model, typeof_impl, unbox
from numpy.typing import NDArray


class Pointer(int):
    """A contiguous array as compiled code sees it. `flat + n` is the part from item n on."""

    array: NDArray[Any]

    def __new__(cls, array: NDArray[Any]) -> Self:
        assert array.flags.c_contiguous
        flat = super().__new__(cls, array.ctypes.data)
        flat.array = array
        return flat

    def __reduce__(self) -> tuple[Any, ...]:
        return Pointer, (self.array,)

    def __getitem__(self, index: int) -> Any:
        return self.array.flat[index]

    def __setitem__(self, index: int, value: Any) -> None:
        self.array.flat[index] = value

    def __add__(self, count: int) -> "Pointer":
        return Pointer(self.array.reshape(-1)[count:])


class PointerType(types.Type):
    def __init__(self, dtype: Any) -> None:
        self.dtype = dtype
        super().__init__(f"Pointer({dtype})")


@typeof_impl.register(Pointer)
def _type_of_flat(flat: Pointer, context: Any) -> PointerType:
    return PointerType(numba.from_dtype(flat.array.dtype))


@register_model(PointerType)
class _PointerModel(models.PrimitiveModel):
    def __init__(self, manager: Any, flat: PointerType) -> None:
        super().__init__(manager, flat, manager.lookup(flat.dtype).get_data_type().as_pointer())


@unbox(PointerType)
def _unbox_flat(flat: PointerType, value: Any, c: Any) -> Any:
    return NativeValue(c.builder.bitcast(c.pyapi.long_as_voidptr(value), c.context.get_value_type(flat)))


@infer_global(operator.add)
class _Shift(AbstractTemplate):
    def generic(self, args: Any, _: Any) -> Any:
        return args[0](args[0], types.int64) if isinstance(args[0], PointerType) else None


@infer_global(operator.getitem)
class _GetItem(AbstractTemplate):
    def generic(self, args: Any, _: Any) -> Any:
        return args[0].dtype(args[0], types.int64) if isinstance(args[0], PointerType) else None


@infer_global(operator.setitem)
class _SetItem(AbstractTemplate):
    def generic(self, args: Any, _: Any) -> Any:
        return types.none(args[0], types.int64, args[0].dtype) if isinstance(args[0], PointerType) else None


@lower_builtin(operator.add, PointerType, types.int64)
def _shift(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    return builder.gep(args[0], [args[1]], inbounds=True)


@lower_builtin(operator.getitem, PointerType, types.int64)
def _get_item(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    return context.unpack_value(builder, signature.return_type, _shift(context, builder, signature, args))


@lower_builtin(operator.setitem, PointerType, types.int64, types.Any)
def _set_item(context: Any, builder: Any, signature: Any, args: Any) -> None:
    context.pack_value(builder, signature.args[2], args[2], _shift(context, builder, signature, args))


@intrinsic
def either(typing: Any, condition: Any, if_true: Any, if_false: Any) -> Any:
    """`if_true if condition else if_false` without a branch, for conditions that come from a coin."""

    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        chosen = builder.select(*args)
        chosen.set_metadata("unpredictable", builder.module.add_metadata([]))
        return chosen

    return if_true(types.boolean, if_true, if_true), emit


@intrinsic
def rarely(typing: Any, condition: Any) -> Any:
    """The condition itself. The compiler gives the registers and the straight path to the other case."""

    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        kind = ir.FunctionType(cgutils.bool_t, [cgutils.bool_t] * 2)
        expect = cgutils.get_or_insert_function(builder.module, kind, "llvm.expect.i1")
        return builder.call(expect, [args[0], cgutils.false_bit])

    return types.boolean(types.boolean), emit


@intrinsic
def prefetch(typing: Any, flat: Any) -> Any:
    """Ask for the cache line at `flat`, without waiting for it."""

    def emit(context: Any, builder: Any, _: Any, args: Any) -> None:
        passed = [builder.bitcast(args[0], cgutils.voidptr_t), *map(cgutils.int32_t, (0, 3, 1))]
        kind = ir.FunctionType(ir.VoidType(), [argument.type for argument in passed])
        builder.call(cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0"), passed)

    return types.none(flat), emit


@intrinsic
def high_product(typing: Any, left: Any, right: Any) -> Any:
    """The upper half of the 128-bit product of two unsigned numbers."""

    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        wide = ir.IntType(128)
        product = builder.mul(builder.zext(args[0], wide), builder.zext(args[1], wide))
        return builder.trunc(builder.lshr(product, wide(64)), ir.IntType(64))

    return types.uint64(types.uint64, types.uint64), emit


@intrinsic
def call_simulator(typing: Any, address: Any, simulation: Any, run: Any, action: Any) -> Any:
    """Call `void f(double *simulation, uint64_t *rng, int64_t action)`. A run begins with its generator."""

    def emit(context: Any, builder: Any, _: Any, args: Any) -> None:
        passed = [args[1], builder.bitcast(args[2], ir.IntType(64).as_pointer()), args[3]]
        kind = ir.FunctionType(ir.VoidType(), [argument.type for argument in passed])
        builder.call(builder.inttoptr(args[0], kind.as_pointer()), passed)

    return types.none(types.int64, simulation, run, types.int64), emit
