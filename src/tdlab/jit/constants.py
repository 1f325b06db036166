"""Fields that a kernel knows when it is compiled, made known inside every function that it calls.

Constants that are passed down as arguments fold only after inlining, by when the compiler has copied much
code that it then throws away.
"""

from collections.abc import Mapping
from typing import Any, TypeVar

import llvmlite.binding as llvm
from numba.core import cgutils, types
from numba.core.imputils import impl_ret_borrowed, lower_getattr

C = TypeVar("C", bound=type)

_PREFIX, _UNKNOWN = "tdlab.constant.", -1


def known_early(named_tuple: C) -> C:
    """For a NamedTuple of flags and counts. A kernel's `constants` then stand for its fields."""
    for name in named_tuple._fields:  # type: ignore[attr-defined]
        lower_getattr(types.BaseNamedTuple, name)(_reader(named_tuple, name))
    return named_tuple


def _reader(named_tuple: type, name: str) -> Any:
    def read(context: Any, builder: Any, kind: Any, value: Any) -> Any:
        place = kind.fields.index(name)
        field = builder.extract_value(value, place)
        if kind.instance_class is named_tuple:
            variable = builder.module.globals.get(_PREFIX + name)
            constant = builder.load(
                variable or cgutils.add_global_variable(builder.module, cgutils.intp_t, _PREFIX + name)
            )
            unknown = builder.icmp_signed("==", constant, constant.type(_UNKNOWN))
            field = builder.select(unknown, field, builder.trunc(constant, field.type))
        return impl_ret_borrowed(context, builder, kind[place], field)

    return read


def define_constants(module: Any, constants: Mapping[str, int]) -> None:
    names = [one.name for one in module.global_variables if one.name.startswith(_PREFIX)]
    values = (int(constants.get(name.removeprefix(_PREFIX), _UNKNOWN)) for name in names)
    lines = (f'@"{name}" = constant i64 {value}' for name, value in zip(names, values, strict=True))
    definitions = llvm.parse_assembly("\n".join(lines))
    definitions.data_layout, definitions.triple = module.data_layout, module.triple
    module.link_in(definitions)
    for name in names:
        module.get_global_variable(name).linkage = "internal"
