"""Everyday Python that Numba does not compile by itself. Importing this teaches it."""

import math
import operator
from typing import Any

import numpy as np
from numba.core import ir, types
from numba.core.compiler_machinery import FunctionPass, register_pass
from numba.core.ir_utils import get_definition, guard
from numba.extending import intrinsic, overload, register_jitable

_NUMBERS = (types.Integer, types.Float)
_DTYPES = {int: np.int64, bool: np.bool_}


@register_pass(mutates_CFG=False, analysis_only=False)
class BuiltinsAsDtypes(FunctionPass):
    """Give NumPy's own type in `np.zeros(2, int)` and `array.astype(bool)`, where Numba sees a function."""

    _name = "tdlab_builtins_as_dtypes"

    def __init__(self) -> None:
        FunctionPass.__init__(self)

    def run_pass(self, state: Any) -> bool:
        def defined(variable: Any) -> Any:
            return guard(get_definition, state.func_ir, variable)

        for block in state.func_ir.blocks.values():
            for call in block.find_exprs("call"):
                named = dict(call.kws)
                unnamed = (
                    call.args if isinstance(defined(call.func), ir.Expr) else []
                )  # not isinstance or map
                for given in map(defined, [named["dtype"]] if "dtype" in named else unnamed):
                    if isinstance(given, ir.Global) and (given.value is int or given.value is bool):
                        given.value = _DTYPES[given.value]
        return True


@overload(np.clip)
def _clip_a_number(a, a_min, a_max):  # type: ignore[no-untyped-def]
    def clip(a, a_min, a_max):  # type: ignore[no-untyped-def]
        above = a if a_min is None else np.maximum(a, a_min)
        return above if a_max is None else np.minimum(above, a_max)

    return clip if isinstance(a, _NUMBERS) else None


@overload(float)
def _float_of_a_flag(flag):  # type: ignore[no-untyped-def]
    return (lambda flag: 1.0 if flag else 0.0) if isinstance(flag, types.Boolean) else None


@overload(any)
def _any(items):  # type: ignore[no-untyped-def]
    return lambda items: _has_one_that_is(True, items)


@overload(all)
def _all(items):  # type: ignore[no-untyped-def]
    return lambda items: not _has_one_that_is(False, items)


@register_jitable
def _has_one_that_is(truth: bool, items: Any) -> bool:
    for item in items:  # noqa: SIM110
        if bool(item) == truth:
            return True
    return False


@overload(math.log)
def _log_to_a_base(x, base):  # type: ignore[no-untyped-def]
    return lambda x, base: math.log(x) / math.log(base)


@overload(operator.getitem)
def _item_at_a_variable_index(items, index):  # type: ignore[no-untyped-def]
    """Of a range, or of a tuple such as (0, 2.5), whose items differ in type."""

    def of_range(items, index):  # type: ignore[no-untyped-def]
        if not -len(items) <= index < len(items):
            raise IndexError("range object index out of range")
        return items.start + items.step * (index + len(items) if index < 0 else index)

    if isinstance(items, types.RangeType) and isinstance(index, types.Integer):
        return of_range
    if type(items) is types.Tuple and type(index) is types.Integer:
        return lambda items, index: _of_one_type(items)[index]
    return None


@intrinsic
def _of_one_type(typing: Any, items: Any) -> Any:
    if not len(items) or (common := typing.unify_types(*map(types.unliteral, items))) is None:
        return None

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        result = context.cast(builder, args[0], items, signature.return_type)
        if context.enable_nrt:
            context.nrt.incref(builder, signature.return_type, result)
        return result

    return types.UniTuple(common, len(items))(items), emit
