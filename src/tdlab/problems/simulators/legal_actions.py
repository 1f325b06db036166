"""A simulator's function of the legal actions, as compiled code that fills in a mask."""

from typing import Any

import numba
from numba.core import types

from tdlab.jit.compiler import helper
from tdlab.jit.user_errors import CompileError, place
from tdlab.jit.user_functions import Copier
from tdlab.problems.simulators.python_simulator import is_predicate


@helper
def no_mask(state: Any, mask: Any) -> bool:
    return True


def mask_writer(copier: Copier, function: Any, state_type: Any, choices: Any) -> Any:
    """Compiled `write(state, mask)`. It returns whether there was a legal action, and nothing amiss."""
    legal, count = copier(function), len(choices)

    def from_predicate(state: Any, mask: Any) -> bool:
        total = 0.0
        for action in range(count):
            mask[action] = bool(legal(state, choices[action]))
            total += mask[action]
        return total > 0

    def from_flags(state: Any, mask: Any) -> bool:
        flags, total = legal(state), 0.0
        for action in range(count if len(flags) == count else 0):
            mask[action] = flags[action]
            total += mask[action]
        return total > 0

    def from_actions(state: Any, mask: Any) -> bool:
        for action in range(count):
            mask[action] = 0.0
        action, sound = 0, False
        for wanted in legal(state):
            for _ in range(count):  # they mostly come in order, so the search goes on from the last
                if choices[action] == wanted:
                    break
                action = action + 1 if action + 1 < count else 0
            if mask[action] or choices[action] != wanted:
                return False
            mask[action], sound = 1.0, True
        return sound

    if is_predicate(function):
        copier.result_type(legal, state_type, numba.typeof(choices).dtype)
        return numba.njit(from_predicate)
    result = copier.result_type(legal, state_type)
    item = types.int64 if isinstance(result, types.RangeType) else getattr(result, "dtype", None)
    if item is None or getattr(result, "ndim", 1) != 1:
        raise CompileError(
            f"{function.__name__}, defined at {place(function.__code__)}, gives {result}; to compile, it "
            "should give a list, a range or an array, or be legal(state, action)."
        )
    return numba.njit(from_flags if isinstance(item, types.Boolean) else from_actions)
