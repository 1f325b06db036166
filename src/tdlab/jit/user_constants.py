"""Users' dicts and objects, such as a dataclass of parameters, as constants of compiled code.

Each is a type of its own that holds no data, so reading an item or an attribute costs nothing.
"""

import functools
import operator
from collections.abc import Callable
from typing import Any

import numba
from numba.core import types
from numba.core.imputils import lower_constant
from numba.core.typing.templates import AttributeTemplate, infer_getattr
from numba.extending import (
    lower_getattr_generic,
    models,
    overload,
    overload_method,
    register_model,
    typeof_impl,
)

from tdlab.jit.user_digest import digest


class Constant:
    """`read(name)` gives an attribute of `value` as compiled code should see it. A dict is already so."""

    def __init__(self, value: Any, read: Callable[[str], Any] | None = None) -> None:
        self._value, self.read = value, functools.cache(read) if read else None
        self.name = f"{type(value).__name__}_{digest(value, compiled=True)}"

    @property
    def __wrapped__(self) -> Any:
        """What a digest takes it for."""
        return self._value


class _ConstantType(types.Dummy):
    def __init__(self, constant: Constant) -> None:
        self.value, self.read = constant.__wrapped__, constant.read
        super().__init__(constant.name)

    def __reduce__(self) -> tuple[Any, ...]:
        return types.Dummy, (self.name,)  # the compile cache needs only the name


class _DictType(_ConstantType):
    pass


class _ObjectType(_ConstantType):
    pass


@typeof_impl.register(Constant)
def _type_of_constant(constant: Constant, context: Any) -> Any:
    return (_ObjectType if constant.read else _DictType)(constant)


for _kind in (_DictType, _ObjectType):
    register_model(_kind)(models.OpaqueModel)
    lower_constant(_kind)(lambda context, *_: context.get_dummy_value())


@infer_getattr
class _Attributes(AttributeTemplate):
    key = _ObjectType

    def generic_resolve(self, kind: Any, name: str) -> Any:
        return (
            numba.typeof(kind.read(name))
            if hasattr(type(kind.value), name) or hasattr(kind.value, name)
            else None
        )


@lower_getattr_generic(_ObjectType)
def _attribute(context: Any, builder: Any, kind: Any, _: Any, name: str) -> Any:
    return context.get_constant_generic(builder, numba.typeof(kind.read(name)), kind.read(name))


@overload(operator.getitem, prefer_literal=True)
def _item(table, key):  # type: ignore[no-untyped-def]
    if not isinstance(table, _DictType):
        return None
    if isinstance(key, types.Literal) and key.literal_value in table.value:
        item = table.value[key.literal_value]
        return lambda table, key: item
    keys, values = tuple(table.value), tuple(table.value.values())

    def search(table, key):  # type: ignore[no-untyped-def]
        for index in range(len(keys)):
            if keys[index] == key:
                return values[index]
        raise KeyError("the key is not in the dict")

    return search


@overload(operator.contains)
def _contains(table, key):  # type: ignore[no-untyped-def]
    return (lambda table, key: key in table.keys()) if isinstance(table, _DictType) else None  # noqa: SIM118


@overload(len)
def _length(table):  # type: ignore[no-untyped-def]
    return (lambda table: len(table.keys())) if isinstance(table, _DictType) else None


@overload_method(_DictType, "get", prefer_literal=True)
def _get(table, key, default=None):  # type: ignore[no-untyped-def]
    if isinstance(key, types.Literal) and key.literal_value not in table.value:
        return lambda table, key, default=None: default
    if isinstance(key, types.Literal):
        return lambda table, key, default=None: table[key]
    return lambda table, key, default=None: table[key] if key in table else default  # noqa: SIM401


def _offer_view(name: str) -> None:
    @overload_method(_DictType, name)
    def view(table):  # type: ignore[no-untyped-def]
        items = tuple(getattr(table.value, name)())
        return lambda table: items


for _name in ("keys", "values", "items"):
    _offer_view(_name)
