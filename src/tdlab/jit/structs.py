"""Small Python classes that compiled code can use too, at no cost: their methods are inlined.

A struct is a frozen dataclass. Compiled code builds it, reads its fields, and calls its methods, all as
Python does. It is passed by value, and its fields may be of any type that needs no reference counting.
"""

import dataclasses
import functools
import hashlib
import inspect
from typing import Any, ClassVar, TypeVar, dataclass_transform

from numba.core import types
from numba.core.errors import TypingError
from numba.core.imputils import lower_getattr_generic, lower_setattr_generic
from numba.core.typing.templates import AttributeTemplate, infer_getattr
from numba.extending import (
    NativeValue,
    models,
    overload_attribute,
    overload_method,
    register_model,
    typeof_impl,
    unbox,
)

from tdlab.jit.compiler import INLINE
from tdlab.jit.primitives import lowers

C = TypeVar("C", bound=type)

_types: dict[str, type["StructType"]] = {}


class StructType(types.Type):
    python: ClassVar[Any]
    names: ClassVar[tuple[str, ...]]
    mutable = True  # or Numba would compile `x += y` as `x = x + y`

    def __init__(self, members: tuple[Any, ...]) -> None:
        self.members = members
        digest = hashlib.sha256(repr(members).encode()).hexdigest()[:12]
        super().__init__(f"{self.python.__name__}_{digest}")

    def __reduce__(self) -> tuple[Any, ...]:
        return _type_of, (self.python.__name__, *self.members)

    @property
    def record(self) -> Any:
        """If the first field is named `_record`, that record's fields are the struct's attributes too."""
        return self.members[0] if self.names[0] == "_record" else None


class StructClass(types.Dummy):
    """The type of a struct's class, where that is given to a kernel."""


class _Class(type):
    """The metaclass of structs that kernels take as an argument."""


@dataclass_transform(frozen_default=True)
def struct(python: C) -> C:
    """A method is compiled with the options in its `jit_options`, if it has them."""
    dataclasses.dataclass(frozen=not isinstance(python, _Class), eq=False, repr=False)(python)
    names = tuple(field.name for field in dataclasses.fields(python))
    kind = _types[python.__name__] = type(python.__name__, (StructType,), {"python": python, "names": names})
    register_model(kind)(_StructModel)
    lowers(python, lambda *members: _type_of(python.__name__, *members)(*_plain(members)))(_pack)
    for name in dir(python):
        member = inspect.getattr_static(python, name)
        if isinstance(member, property):
            _offer(overload_attribute, kind, name, member.fget)
        elif inspect.isfunction(member) and not name.startswith("__"):
            _offer(overload_method, kind, name, member)
    return python


def new_struct(name: str, base: type, members: dict[str, Any]) -> type:
    """A struct made while running, which kernels take as an argument. Equal names must mean equal code."""
    return _types[name].python if name in _types else struct(_Class(name, (base,), members))


def build(python: Any, *fields: Any) -> Any:
    """An instance of a class from `new_struct`."""
    return python(*fields)


@lowers(build, lambda python, *members: _type_of(python.name, *members)(python, *_plain(members)))
def _build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    return _pack(context, builder, signature, args[1:])


def _plain(members: tuple[Any, ...]) -> tuple[Any, ...]:
    return tuple(map(types.unliteral, members))


def _type_of(name: str, *members: Any) -> StructType:
    return _types[name](_plain(members))


def _pack(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    packed = context.get_constant_undef(signature.return_type)
    for place, value in enumerate(args):
        packed = builder.insert_value(packed, value, place)
    return packed


def _offer(overload: Any, kind: type, name: str, function: Any) -> None:
    @functools.wraps(function, updated=())
    def implementation(*_: Any, **__: Any) -> Any:
        return function

    overload(kind, name, jit_options=getattr(function, "jit_options", INLINE))(implementation)


class _StructModel(models.PrimitiveModel):
    """One value to LLVM. Numba would pass each field on its own, which is slow to compile."""

    def __init__(self, manager: Any, kind: StructType) -> None:
        fields = models.StructModel(manager, kind, list(zip(kind.names, kind.members, strict=True)))
        super().__init__(manager, kind, fields.get_value_type())


@infer_getattr
class _Fields(AttributeTemplate):
    key = StructType

    def generic_resolve(self, kind: StructType, name: str) -> Any:
        if name in kind.names:
            return kind.members[kind.names.index(name)]
        return kind.record.typeof(name) if kind.record and name in kind.record.fields else None


@lower_getattr_generic(StructType)
def _get(context: Any, builder: Any, kind: StructType, value: Any, name: str) -> Any:
    if name in kind.names:
        return builder.extract_value(value, kind.names.index(name))
    get = context.get_getattr(kind.record, name)
    return get(context, builder, kind.record, builder.extract_value(value, 0), name)


@lower_setattr_generic(StructType)
def _set(context: Any, builder: Any, signature: Any, args: Any, name: str) -> None:
    kind, value = signature.args
    if not kind.record or name not in kind.record.fields:
        raise TypingError(f"{name} cannot be assigned to")
    put = context.get_setattr(name, types.none(kind.record, value))
    put(builder, (builder.extract_value(args[0], 0), args[1]))


@typeof_impl.register(_Class)
def _type_of_class(python: type, context: Any) -> StructClass:
    return StructClass(python.__name__)


register_model(StructClass)(models.OpaqueModel)


@unbox(StructClass)
def _unbox_class(kind: StructClass, value: Any, c: Any) -> Any:
    return NativeValue(c.context.get_dummy_value())
