"""Repeating a compiled call in Python: to explain one that failed, and to check that the two agree."""

from typing import Any, NamedTuple, NoReturn

import numpy as np

from tdlab.errors import InputError
from tdlab.jit.user_functions import call_in_python, place, shown
from tdlab.jit.user_rng import replaying
from tdlab.kernels.state import SIMULATED_END, SIMULATED_FAILURE, SIMULATED_REWARD
from tdlab.problems.simulators import c_entry
from tdlab.problems.simulators.program import Program, the_state
from tdlab.problems.simulators.state_packing import flatten, shaped_like
from tdlab.support.arrays import Floats

_DIFFERENCES = "look for whole numbers that pass 64 bits or are raised to a negative power, and use floats"


class _Call(NamedTuple):
    described: str
    state: Any
    reward: float
    terminated: bool


def raise_failure(program: Program, slots: Floats) -> NoReturn:
    """Say why the last call on `slots` failed. Compiled code keeps no traceback, but Python does."""
    note, failure = slots[program.places.note :], slots[SIMULATED_FAILURE]
    rng = replaying(int(note[c_entry.NOTED_RNG_HIGH]) << 32 | int(note[c_entry.NOTED_RNG_LOW]))
    described, state, reward, _ = _repeat(program, slots, int(note[c_entry.NOTED_ACTION]), rng)
    if failure == c_entry.BAD_REWARD:
        raise InputError(f"{described} gave the reward {reward}; give a finite number.")
    if failure == c_entry.BAD_STATE:
        raise InputError(
            f"{described} gave the state {shown(state)}; keep to {len(flatten(program.example))} finite "
            "numbers, and whole ones under 2**53."
        )
    observe = program.functions[2]
    what = f"{observe.__name__}({shown(state)})"
    seen = call_in_python(what, observe, rng, shaped_like(program.example, flatten(state)))
    if failure == c_entry.RAISED:
        raise InputError(f"{described} failed when compiled, but not in Python; {_DIFFERENCES}.")
    if observe.__code__ is not the_state.__code__:
        described = _described(what, observe)
    low, high, discrete = program.ranges
    spans = [f"{first:.15g} to {last:.15g}" for first, last in zip(low, high, strict=True)]
    raise InputError(
        f"{described} gave the observation {shown(seen)}, but observations are "
        f"{'whole' if discrete else 'finite'} numbers in {shown(spans)}; keep it within that, or change "
        "`observations`."
    )


def check_agreement(program: Program, slots: Floats, action: int, rng_before: int) -> None:
    """Refuse a function whose last call on `slots` gives something else in Python."""
    described, state, reward, terminated = _repeat(program, slots, action, replaying(rng_before))
    numbers = slots[program.places.state : program.places.note].tolist()
    compiled = [*numbers, slots[SIMULATED_REWARD], slots[SIMULATED_END]]
    if not np.allclose([*flatten(state), reward, bool(terminated)], compiled, rtol=1e-4, atol=1e-6):
        theirs = shaped_like(program.example, numbers), compiled[-2], bool(compiled[-1])
        raise InputError(
            f"{described} gives {shown((state, reward, terminated))} in Python, but {shown(theirs)} when "
            f"compiled; {_DIFFERENCES}."
        )


def _repeat(program: Program, slots: Floats, number: int, rng: Any) -> _Call:
    reset, step, _ = program.functions
    if number < 0:
        what = f"{reset.__name__}()"
        return _Call(_described(what, reset), call_in_python(what, reset, rng), 0.0, False)
    state = shaped_like(program.example, slots[program.places.note + c_entry.NOTED_STATE :].tolist())
    what = f"{step.__name__}({shown(state)}, {program.actions[number]!r})"
    return _Call(_described(what, step), *call_in_python(what, step, rng, state, program.actions[number]))


def _described(what: str, function: Any) -> str:
    return f"{what}, defined at {place(function.__code__)},"
