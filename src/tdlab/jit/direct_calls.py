"""The commonest calls in tdlab's own code, as instructions in place.

Numba gives the same instructions, but compiles a function to hold them for each type of argument.
"""

import operator
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numba.core import cgutils, types
from numba.cpython.builtins import do_minmax
from numba.np.arrayobj import _empty_nd_impl, _parse_empty_args


class DirectCall(NamedTuple):
    signature: Any
    """The arguments are converted to these types before `emit` gets them."""
    emit: Callable[[Any, Any, Any, Any], Any]


def direct_call(typing: Any, callee: Any, arguments: Any) -> DirectCall | None:
    """None leaves the call to Numba."""
    function, kinds = getattr(callee, "typing_key", None), list(map(types.unliteral, arguments))
    numbers = all(isinstance(kind, types.Integer | types.Float | types.Boolean) for kind in kinds)
    if function is int and numbers and len(kinds) == 1:
        whole = kinds[0] if isinstance(kinds[0], types.Integer) else types.intp
        return DirectCall(whole(whole), lambda context, builder, signature, args: args[0])
    if function in (min, max) and numbers and len(kinds) == 2:
        common = typing.unify_types(*kinds)
        better = operator.lt if function is min else operator.gt
        return DirectCall(common(common, common), partial(_best, better))
    if function in (np.empty, np.zeros):
        match kinds:
            case [types.Integer(), types.NumberClass(dtype=dtype)]:
                return DirectCall(dtype[::1](*kinds), partial(_allocate, function is np.zeros))
            case [types.Integer()]:
                return DirectCall(types.float64[::1](*kinds), partial(_allocate, function is np.zeros))
    return None


def _best(better: Any, context: Any, builder: Any, signature: Any, args: Any) -> Any:
    return do_minmax(context, builder, signature.args, args, better)


def _allocate(zeroed: bool, context: Any, builder: Any, signature: Any, args: Any) -> Any:
    array = _empty_nd_impl(context, builder, *_parse_empty_args(context, builder, signature, args))
    if zeroed:
        cgutils.memset(builder, array.data, builder.mul(array.itemsize, array.nitems), 0)
    return array._getvalue()
