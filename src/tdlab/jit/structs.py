"""Small Python classes that compiled code can use too, at no cost: their methods are inlined.

A struct is a frozen dataclass. Compiled code builds it, reads its fields, and calls its methods, all as
Python does. It is passed by value, and its fields may be of any type that needs no reference counting.
"""

import dataclasses
import functools
import hashlib
import inspect
from collections.abc import Callable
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

from tdlab.jit.compiler import INLINE, F
from tdlab.jit.primitives import lowers

C = TypeVar("C", bound=type)

_types: dict[str, type["StructType"]] = {}


class StructType(types.Type):
    """Each struct has a subclass, whose instances differ in the types of the fields."""

    python: ClassVar[Any]
    names: ClassVar[tuple[str, ...]]
    mutable = True  # or Numba would compile `x += y` as `x = x + y`

    def __init__(self, fields: tuple[Any, ...]) -> None:
        self.fields = fields
        digest = hashlib.sha256(repr(fields).encode()).hexdigest()[:12]
        super().__init__(f"{self.python.__name__}_{digest}")

    def __reduce__(self) -> tuple[Any, ...]:
        return _type_of, (self.python.__name__, *self.fields)

    @property
    def record(self) -> Any:
        """If the first field is named `_record`, that record's fields are the struct's attributes too."""
        return self.fields[0] if self.names[0] == "_record" else None


class _ClassType(types.Dummy):
    """The type of a struct's class, where that is given to a kernel."""


class _Metaclass(type):
    """Of the structs from `new_struct`, so that Numba can find the type of the class itself."""


def compiled_with(options: dict[str, Any]) -> Callable[[F], F]:
    """For a struct's method that needs other options than `INLINE`."""

    def mark(method: F) -> F:
        vars(method)["jit_options"] = options
        return method

    return mark


@dataclass_transform(frozen_default=True)
def struct(python: C) -> C:
    dataclasses.dataclass(frozen=not isinstance(python, _Metaclass), eq=False, repr=False)(python)
    names = tuple(field.name for field in dataclasses.fields(python))
    kind = _types[python.__name__] = type(python.__name__, (StructType,), {"python": python, "names": names})
    register_model(kind)(_StructModel)
    lowers(python, lambda *fields: _type_of(python.__name__, *fields)(*_unliteral(fields)))(_pack)
    for name in dir(python):
        member = inspect.getattr_static(python, name)
        if isinstance(member, property):
            _compile_member(overload_attribute, kind, name, member.fget)
        elif inspect.isfunction(member) and not name.startswith("__"):
            _compile_member(overload_method, kind, name, member)
    return python


def new_struct(name: str, base: type, members: dict[str, Any]) -> type:
    """A struct made while running, which kernels take as an argument. Equal names must mean equal code."""
    return _types[name].python if name in _types else struct(_Metaclass(name, (base,), members))


def build(python: Any, *fields: Any) -> Any:
    """An instance of a class from `new_struct`."""
    return python(*fields)


@lowers(build, lambda python, *fields: _type_of(python.name, *fields)(python, *_unliteral(fields)))
def _build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    return _pack(context, builder, signature, args[1:])


def _unliteral(kinds: tuple[Any, ...]) -> tuple[Any, ...]:
    return tuple(map(types.unliteral, kinds))


def _type_of(name: str, *fields: Any) -> StructType:
    return _types[name](_unliteral(fields))


def _pack(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    packed = context.get_constant_undef(signature.return_type)
    for place, value in enumerate(args):
        packed = builder.insert_value(packed, value, place)
    return packed


def _compile_member(overload: Any, kind: type, name: str, function: Any) -> None:
    @functools.wraps(function, updated=())
    def implementation(*_: Any, **__: Any) -> Any:
        return function

    overload(kind, name, jit_options=getattr(function, "jit_options", INLINE))(implementation)


class _StructModel(models.PrimitiveModel):
    """One value to LLVM. Numba would pass each field on its own, which is slow to compile."""

    def __init__(self, manager: Any, kind: StructType) -> None:
        fields = models.StructModel(manager, kind, list(zip(kind.names, kind.fields, strict=True)))
        super().__init__(manager, kind, fields.get_value_type())


@infer_getattr
class _Fields(AttributeTemplate):
    key = StructType

    def generic_resolve(self, kind: StructType, name: str) -> Any:
        if name in kind.names:
            return kind.fields[kind.names.index(name)]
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


@typeof_impl.register(_Metaclass)
def _type_of_class(python: type, context: Any) -> _ClassType:
    return _ClassType(python.__name__)


register_model(_ClassType)(models.OpaqueModel)


@unbox(_ClassType)
def _unbox_class(kind: _ClassType, value: Any, c: Any) -> Any:
    return NativeValue(c.context.get_dummy_value())
