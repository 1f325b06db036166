"""The C function through which the learning loop resets and steps a simulator.

It works on one run's slots: those that the loop reads, the observation, the state, a note of the last call,
from which one that failed can be repeated, and last any mask. Nothing unchecked reaches the loop.
"""

import inspect
import math
from typing import Any, NamedTuple

import numba
import numpy as np
from numba.core.ccallback import CFunc

from tdlab.jit.compiler import inline
from tdlab.jit.disk_cache import cache_for, source_digest
from tdlab.jit.pointers import Pointer, PointerType
from tdlab.jit.user_checks import jitted
from tdlab.jit.user_rng import GENERATOR, Rng
from tdlab.kernels.run_state import SIMULATED_END, SIMULATED_FAILURE, SIMULATED_OBSERVATION, SIMULATED_REWARD
from tdlab.problems.build_model import LARGEST_REWARD
from tdlab.problems.declared_spaces import Ranges
from tdlab.problems.simulators.calls import takes_rng
from tdlab.problems.simulators.legal_actions import no_mask
from tdlab.problems.simulators.state_packing import LARGEST_WHOLE, flatten, shaped_like
from tdlab.support.arrays import Floats

RAISED, BAD_REWARD, BAD_STATE, BAD_OBSERVATION, BAD_MASK = range(1, 6)
NOTED_ACTION, NOTED_RNG_HIGH, NOTED_RNG_LOW, NOTED_STATE = range(4)

_SIGNATURE = numba.void(PointerType(numba.float64), PointerType(numba.from_dtype(GENERATOR)), numba.int64)


class Places(NamedTuple):
    """Where the parts of a run's slots begin, and how many there are before the mask."""

    state: int
    note: int
    mask: int

    @classmethod
    def of(cls, ranges: Ranges, example: Any) -> "Places":
        state, count = SIMULATED_OBSERVATION + len(ranges.low), len(flatten(example))
        return cls(state, state + count, state + count + NOTED_STATE + count)


@inline
def put_state(numbers: Any, limits: Floats, slots: Pointer) -> bool:
    """Returns whether the slots can hold the state exactly."""
    if len(numbers) != len(limits):
        return False
    for index in range(len(limits)):
        slots[index] = numbers[index]
        if not abs(slots[index]) < limits[index]:
            return False
    return True


@inline
def put_observation(
    numbers: Any, low: Floats, high: Floats, discrete: bool, last: bool, slots: Pointer
) -> bool:
    """Write the point, or the row that it numbers. Returns whether it is in range.

    Nothing is learned from an episode's `last` observation, so that one is moved into range instead.
    """
    if len(numbers) != len(low):
        return False
    row = 0.0
    for index in range(len(low)):
        number = np.float64(numbers[index])
        inside = min(number, high[index]) if number > low[index] else low[index]
        if discrete:
            inside = np.floor(inside)
            row = row * (high[index] - low[index] + 1) + (inside - low[index])
        if not last and not (inside == number and abs(number) < math.inf):
            return False
        slots[index] = inside
    if discrete:
        slots[0] = row
    return True


def compile_entry(
    functions: Any, write_mask: Any, example: Any, actions: Any, ranges: Ranges, built_in: bool
) -> Any:
    """`functions` are reset, step and observe, callable from compiled code. `example` is a state."""
    reset, step, observe = map(_with_rng_next, functions, (0, 2, 1))
    random_reset, random_step, random_observe = map(takes_rng, functions)
    low, high, discrete = ranges
    masked, write_mask = write_mask is not None, write_mask or no_mask
    limits = np.array([math.inf if isinstance(n, float) else LARGEST_WHOLE for n in flatten(example)])
    state_at, note_at, mask_at = Places.of(ranges, example)

    def entry(slots: Any, generator: Any, action: int) -> None:
        if slots[SIMULATED_FAILURE]:
            return
        rng, rng_before = Rng(generator), generator[0].rng
        kept, note = slots + state_at, slots + note_at
        for index in range(len(limits)):
            note[NOTED_STATE + index] = kept[index]
        failure, reward, terminated = 0, 0.0, False
        try:
            if action < 0:
                fits = put_state(flatten(reset(rng) if random_reset else reset()), limits, kept)
            else:
                state, chosen = shaped_like(example, kept), actions[action]
                outcome = step(state, chosen, rng) if random_step else step(state, chosen)
                fits = put_state(flatten(outcome[0]), limits, kept)
                reward, terminated = np.float64(outcome[1]), bool(outcome[2])
            if not fits:
                failure = BAD_STATE
            elif not abs(reward) <= LARGEST_REWARD:
                failure = BAD_REWARD
            else:
                state = shaped_like(example, kept)
                seen = flatten(observe(state, rng) if random_observe else observe(state))
                if not put_observation(seen, low, high, discrete, terminated, slots + SIMULATED_OBSERVATION):
                    failure = BAD_OBSERVATION
                elif (
                    masked and not terminated and not write_mask(shaped_like(example, kept), slots + mask_at)
                ):
                    failure = BAD_MASK
        except Exception:
            failure = RAISED
        slots[SIMULATED_REWARD] = reward
        slots[SIMULATED_END] = terminated
        if failure:
            note[NOTED_ACTION] = action
            note[NOTED_RNG_HIGH] = rng_before >> np.uint64(32)
            note[NOTED_RNG_LOW] = np.uint32(rng_before)
            slots[SIMULATED_FAILURE] = failure

    compiled = CFunc(entry, (_SIGNATURE.args, _SIGNATURE.return_type), {}, {})
    if built_in:
        sources = source_digest(__name__, step.__module__, observe.__module__)
        entry.__qualname__ = f"entry_{observe.__name__}_{sources}"
        compiled._cache = cache_for(entry)
    compiled.compile()
    return compiled


def _with_rng_next(function: Any, count: int) -> Any:
    """The function with any `rng` right after its `count` arguments: within `try`, Numba ignores keywords."""
    if "rng" not in list(inspect.signature(function).parameters)[count + 1 :]:
        return function
    forms = (
        lambda rng: function(rng=rng),
        lambda state, rng: function(state, rng=rng),
        lambda state, action, rng: function(state, action, rng=rng),
    )
    return jitted(forms[count])
