"""Stopping compiled code with a reason.

A compiled function returns a status code, which is 0 if all went well. A *fault* is a reason with a code of
its own, by which users' code that made the call can tell it, and add its own line: see `user_checks`.
"""

import zlib
from typing import Any

from numba.core import cgutils, types

from tdlab.errors import InputError
from tdlab.jit.primitives import lowers

REASONS: dict[int, str] = {}
"""Of the faults, by status code."""
PLACED = 15
"""The status code of an error to which no line is to be added. Those below it are left to Numba."""


def fault(reason: str) -> str:
    """Declare a reason when its module is imported, since the code that gives it may come from the cache."""
    REASONS[_code(reason)] = reason
    return reason


def _code(reason: str) -> int:
    """The same in every process, and a positive 32-bit number."""
    return PLACED + 1 + zlib.crc32(reason.encode()) // 4


def require(condition: Any, reason: str) -> None:
    """`reason` must be a constant. A user's line is added to it if it comes from `fault`."""
    if not condition:
        raise InputError(reason)


@lowers(require, lambda _, text: types.none(types.boolean, text) if isinstance(text, types.Literal) else None)
def _require(context: Any, builder: Any, signature: Any, args: Any) -> None:
    reason = signature.args[1].literal_value
    code = _code(reason) if _code(reason) in REASONS else PLACED
    with cgutils.if_unlikely(builder, builder.not_(args[0])):
        context.call_conv.set_static_user_exc(builder, InputError, (reason,))
        builder.ret(cgutils.int32_t(code))
