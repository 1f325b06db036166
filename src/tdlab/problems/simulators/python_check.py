"""Repeating a compiled call in Python: to explain one that failed, and to check that the two agree."""

from typing import Any, NamedTuple, NoReturn

import numpy as np

from tdlab.errors import InputError
from tdlab.jit.user_errors import CompiledCodeError, CompileError, place
from tdlab.jit.user_rng import replaying, starting_at
from tdlab.kernels.run_state import SIMULATED_END, SIMULATED_FAILURE, SIMULATED_OBSERVATION, SIMULATED_REWARD
from tdlab.problems.simulators import c_entry
from tdlab.problems.simulators.calls import call_in_python, shown, takes_rng
from tdlab.problems.simulators.program import Program, the_state
from tdlab.problems.simulators.python_simulator import as_flags, is_predicate, listing
from tdlab.problems.simulators.state_packing import flatten, shaped_like
from tdlab.support.arrays import Floats
from tdlab.support.labels import Numbering


class _Call(NamedTuple):
    described: str
    state: Any
    reward: float
    terminated: bool


def raise_failure(program: Program, slots: Floats) -> NoReturn:
    """Say why the last call on `slots` failed. Compiled code keeps no traceback, but Python does."""
    note, failure = slots[program.places.note :], slots[SIMULATED_FAILURE]
    rng_before = int(note[c_entry.NOTED_RNG_HIGH]) << 32 | int(note[c_entry.NOTED_RNG_LOW])
    rng, action = replaying(rng_before), int(note[c_entry.NOTED_ACTION])
    described, state, reward, terminated = _repeat(program, slots, action, rng)
    if failure == c_entry.BAD_REWARD:
        raise InputError(f"{described} gave the reward {reward}; give a finite number.")
    if failure == c_entry.BAD_STATE:
        raise InputError(
            f"{described} gave the state {shown(state)}; keep to {len(flatten(program.example))} finite "
            "numbers, and whole ones under 2**53."
        )
    observed, seen = _observe(program, state, rng)
    if failure in (c_entry.RAISED, c_entry.BAD_MASK) and not terminated:
        _legal(program, state)
    if failure in (c_entry.RAISED, c_entry.BAD_MASK):
        reason = _compiled_error(program, slots, action, state, starting_at(rng_before))
        raise CompileError(
            f"compiled code stops where Python would go on (as compiled=False does), with {reason}."
        )
    raise program.ranges.refusal(observed or described, seen)


def check_agreement(program: Program, slots: Floats, action: int, rng_before: int) -> None:
    """Refuse a function whose last call on `slots` gives something else in Python."""
    rng = replaying(rng_before)
    described, state, reward, terminated = _repeat(program, slots, action, rng)
    numbers = slots[program.places.state : program.places.note].tolist()
    compiled = shaped_like(program.example, numbers), slots.item(SIMULATED_REWARD), bool(slots[SIMULATED_END])
    _compare(described, (state, reward, bool(terminated)), compiled)
    observed, seen = _observe(program, state, rng)
    if observed and not terminated:
        low, high, discrete = program.ranges
        point = slots[SIMULATED_OBSERVATION : SIMULATED_OBSERVATION + len(low)]
        if discrete:
            point = low + np.unravel_index(int(point[0]), tuple((high - low + 1).astype(int)))
        _compare(observed, seen, tuple(point.tolist()))
    if not terminated and program.legal:
        described, flags = _legal(program, state)
        _compare(described, tuple(flags), tuple(slots[program.places.mask :] != 0))


def _legal(program: Program, state: Any) -> tuple[str, Any]:
    if not program.legal:
        return "", None
    what, legal = f"{program.legal.__name__}({shown(state)})", listing(program.legal, program.actions)
    given = call_in_python(what, legal, None, shaped_like(program.example, flatten(state)))
    described = _described(what, program.legal)
    try:
        return described, as_flags(given, program.actions, Numbering("action", program.actions))
    except InputError as error:
        raise InputError(f"in {described} {error}") from None


def _compare(described: str, in_python: Any, compiled: Any) -> None:
    # Python may work in single precision, where an array does.
    if not np.allclose(flatten(in_python), flatten(compiled), rtol=1e-4, atol=1e-6):
        raise CompileError(f"{described} gives {shown(in_python)} in Python, but {shown(compiled)} compiled.")


def _repeat(program: Program, slots: Floats, number: int, rng: Any) -> _Call:
    reset, step, _ = program.functions
    if number < 0:
        what = f"{reset.__name__}()"
        return _Call(_described(what, reset), call_in_python(what, reset, rng), 0.0, False)
    state = _state_before(program, slots)
    what = f"{step.__name__}({shown(state)}, {program.actions[number]!r})"
    return _Call(_described(what, step), *call_in_python(what, step, rng, state, program.actions[number]))


def _observe(program: Program, state: Any, rng: Any) -> tuple[str, Any]:
    """The call as text, which is empty if the state itself is seen, and its result."""
    observe = program.functions[2]
    what = f"{observe.__name__}({shown(state)})"
    seen = call_in_python(what, observe, rng, shaped_like(program.example, flatten(state)))
    return "" if observe.__code__ == the_state.__code__ else _described(what, observe), seen


def _compiled_error(program: Program, slots: Floats, number: int, next_state: Any, rng: Any) -> str:
    reset, step, observe, *legal = program.callable_from_python()
    state = shaped_like(program.example, flatten(next_state))
    choices = [(choice,) for choice in program.choices] if legal and is_predicate(program.legal) else [()]
    first = (reset,) if number < 0 else (step, _state_before(program, slots), program.choices[number])
    try:
        for function, *arguments in (
            first,
            (observe, state),
            *((one, state, *choice) for one in legal for choice in choices),
        ):
            function(*arguments, **{"rng": rng} if takes_rng(function) else {})
    except CompiledCodeError as error:
        return str(error)
    return "an error"


def _state_before(program: Program, slots: Floats) -> Any:
    return shaped_like(program.example, slots[program.places.note + c_entry.NOTED_STATE :].tolist())


def _described(what: str, function: Any) -> str:
    return f"{what}, defined at {place(function.__code__)},"
