"""Arrays as bare pointers.

A Numba array is seven words, and each signed index is tested for being negative. A `Pointer` is one word
and tests nothing, so whoever fills one must have checked what it will be indexed with.
"""

import math
import operator
from collections.abc import Callable
from typing import Any, Self

import numba
import numpy as np
from llvmlite import ir
from numba.core import cgutils, types
from numba.extending import NativeValue, lower_builtin, models, register_model, typeof_impl, unbox
from numba.np.arrayobj import populate_array
from numpy.typing import NDArray

from tdlab.jit.primitives import call_llvm, lowers, typed


class Pointer(int):
    """A contiguous array as compiled code sees it. `pointer + n` is the part from item n on."""

    array: NDArray[Any]

    def __new__(cls, array: NDArray[Any]) -> Self:
        assert array.flags.c_contiguous
        pointer = super().__new__(cls, array.ctypes.data)
        pointer.array = array
        return pointer

    def __reduce__(self) -> tuple[Any, ...]:
        return Pointer, (self.array,)

    def __getitem__(self, index: int) -> Any:
        return _as_compiled(self.array.reshape(-1), index)

    def __setitem__(self, index: int, value: Any) -> None:
        self.array.flat[index] = value.item[0] if isinstance(value, Record) else value

    def __add__(self, count: int) -> "Pointer":
        shifted = int.__new__(Pointer, int(self) + int(count) * self.array.itemsize)
        shifted.array = self.array.reshape(-1)[count:]
        return shifted


class Boxed(Pointer):
    """A pointer to one tuple. Passing it costs nothing, where passing the tuple would unpack every item.

    It is empty to compiled code until a kernel has stored `value` in it.
    """

    value: tuple[Any, ...]

    def __new__(cls, value: tuple[Any, ...]) -> Self:
        boxed = super().__new__(cls, np.zeros(_words(value)))
        boxed.value = value
        return boxed

    def __getitem__(self, index: int) -> Any:
        return self.value

    def __setitem__(self, index: int, value: Any) -> None:
        self.value = value


def _words(value: Any) -> int:
    return sum(map(_words, value)) if isinstance(value, tuple) else 1


class Record:
    """One item of a structured array, for kernels that run as plain Python. Its fields are attributes."""

    item: NDArray[Any]

    def __init__(self, item: NDArray[Any]) -> None:
        vars(self)["item"] = item

    def __getattr__(self, name: str) -> Any:
        return _as_compiled(self.item[name], 0)

    def __setattr__(self, name: str, value: Any) -> None:
        self.item[name] = value

    @property
    def address(self) -> int:
        return self.item.ctypes.data


def _as_compiled(array: NDArray[Any], index: int) -> Any:
    """Unsigned words must wrap round as NumPy's do. Other numbers are Python's own."""
    if array.dtype.names is not None:
        return Record(array[index : index + 1])
    return array[index] if array.dtype == np.uint64 else array.item(index)


class PointerType(types.Type):
    def __init__(self, dtype: Any) -> None:
        self.dtype = dtype
        super().__init__(f"Pointer({dtype})")


@typeof_impl.register(Pointer)
def _type_of_pointer(pointer: Pointer, context: Any) -> PointerType:
    boxed = isinstance(pointer, Boxed)
    return PointerType(numba.typeof(pointer[0]) if boxed else numba.from_dtype(pointer.array.dtype))


@register_model(PointerType)
class _PointerModel(models.PrimitiveModel):
    def __init__(self, manager: Any, pointer: PointerType) -> None:
        super().__init__(manager, pointer, manager.lookup(pointer.dtype).get_data_type().as_pointer())


@unbox(PointerType)
def _unbox_pointer(pointer: PointerType, value: Any, c: Any) -> Any:
    return NativeValue(c.builder.bitcast(c.pyapi.long_as_voidptr(value), c.context.get_value_type(pointer)))


def _type_for_pointers(operation: Any, signature: Callable[[Any], Any]) -> None:
    typed(operation, lambda first, *_: signature(first) if isinstance(first, PointerType) else None)


_type_for_pointers(operator.add, lambda pointer: pointer(pointer, types.int64))
_type_for_pointers(operator.getitem, lambda pointer: pointer.dtype(pointer, types.int64))
_type_for_pointers(operator.setitem, lambda pointer: types.none(pointer, types.int64, pointer.dtype))


@lower_builtin(operator.add, PointerType, types.int64)
def _shift(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    return builder.gep(args[0], [args[1]], inbounds=True)


@lower_builtin(operator.getitem, PointerType, types.int64)
def _get_item(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    return context.unpack_value(builder, signature.return_type, _shift(context, builder, signature, args))


@lower_builtin(operator.setitem, PointerType, types.int64, types.Any)
def _set_item(context: Any, builder: Any, signature: Any, args: Any) -> None:
    kind, place = signature.args[2], _shift(context, builder, signature, args)
    if isinstance(kind, types.Record):  # Numba would copy it byte by byte, which is slow to compile
        arguments = place, args[2], cgutils.intp_t(kind.size), cgutils.false_bit
        call_llvm(builder, "llvm.memcpy.inline.p0.p0.i64", ir.VoidType(), *arguments)
    else:
        context.pack_value(builder, kind, args[2], place)


def array_at(pointer: Pointer, shape: Pointer, dimensions: int) -> Any:
    """A NumPy array of the items at `pointer`. `dimensions` must be a constant."""
    sizes = [shape[axis] for axis in range(dimensions)]
    return pointer.array.reshape(-1)[: math.prod(sizes)].reshape(sizes)


def _array_type(pointer: Any, shape: Any, dimensions: Any) -> Any:
    if not isinstance(dimensions, types.Literal):
        return None
    return types.Array(pointer.dtype, dimensions.literal_value, "C")(pointer, shape, dimensions)


@lowers(array_at, _array_type)
def _array_at(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    kind = signature.return_type
    sizes = [builder.load(cgutils.gep_inbounds(builder, args[1], axis)) for axis in range(kind.ndim)]
    strides = [context.get_constant(types.intp, kind.dtype.bitwidth // 8)]
    for size in sizes[:0:-1]:
        strides.insert(0, builder.mul(strides[0], size))
    array = context.make_array(kind)(context, builder)
    return populate_array(array, args[0], sizes, strides, strides[-1], None)._getvalue()
