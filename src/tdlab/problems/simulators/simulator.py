"""A problem written as plain numeric Python functions, which run on the compiled path."""

import itertools
import math
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from numbers import Real
from reprlib import repr as brief
from typing import Any

import numpy as np

from tdlab.errors import InputError, check_count, check_number
from tdlab.kernels.state import SIMULATED_END, SIMULATED_FAILURE, SIMULATED_OBSERVATION, SIMULATED_REWARD
from tdlab.kernels.worlds import RESET
from tdlab.problems.identity import identity_of
from tdlab.problems.live_environment import Box, Sampled
from tdlab.problems.simulators.c_entry import Ranges
from tdlab.problems.simulators.program import Program, the_state
from tdlab.problems.simulators.python_check import check_agreement, raise_failure
from tdlab.support.arrays import Floats
from tdlab.support.labels import MAX_LISTED, MAX_NUMBERED, Labels, Numbering, as_key

TRIAL_CALLS = 100
MOST_ACTIONS = 1000


@dataclass(frozen=True, eq=False, init=False, repr=False)
class Simulator(Sampled):
    """`reset()` gives a state, and `step(state, action)` gives (next state, reward, terminated).

    A state is a number, a tuple of numbers or an array. The agent sees it, or else `observe(state)`. A
    function that draws random numbers takes a last parameter `rng`, with `random`, `uniform`, `normal` and
    `integers`. Helpers and global values are taken as they are when the simulator is made.

    `actions` is their number, or a list of the numbers, tuples or names that `step` is to be given.
    `observations` is their number or a range, a list of those for a tuple of whole numbers, or a list of
    (low, high) for continuous ones, where a bound may be infinite.
    """

    program: Program

    def __init__(
        self,
        reset: Callable[..., Any] | None = None,
        step: Callable[..., Any] | None = None,
        *,
        observations: Any,
        actions: Any,
        gamma: float,
        observe: Callable[..., Any] | None = None,
        time_limit: int | None = None,
        name: str = "the simulator",
        notes: tuple[str, ...] = (),
        program: Program | None = None,
        **derived: Any,
    ) -> None:
        gamma = check_number("gamma", gamma, 0, 1)
        time_limit = None if time_limit is None else check_count("time_limit", time_limit)
        compiles = program is None  # `dataclasses.replace` hands over the program, and the checked fields
        if program is None:
            observations, ranges = _observations(observations)
            actions = _actions(actions)
            functions = (getattr(f, "py_func", f) for f in (reset, step, observe or the_state))
            program = Program(tuple(functions), actions, ranges)
            parts = dict(zip(("reset", "step", "observe"), program.functions, strict=True))
            parts |= {"actions": actions, "observations": ranges, "time_limit": time_limit}
            derived = {"simulation_size": program.places.size, "identity": identity_of(parts)}
        super().__init__(
            name=str(name),
            gamma=gamma,
            observations=observations,
            actions=actions,
            time_limit=time_limit,
            notes=notes,
            **derived,
        )
        vars(self)["program"] = program
        if compiles and not program.built_in:
            self.make().try_out()

    def __repr__(self) -> str:
        seen = "continuous" if self.n_observations is None else f"{self.n_observations:,}"
        return f"<Simulator {self.name}: {seen} observations, {self.n_actions:,} actions, γ = {self.gamma:g}>"

    def make(self) -> "Player":
        return Player(self)

    def open(self, seed: int, run: int, reset_seed: int) -> AbstractContextManager[Any]:
        return nullcontext(self.make())

    def check(self, simulations: Floats) -> None:
        """Raise the error that stopped a run, if any has. Each row holds one run's slots."""
        for slots in simulations[simulations[:, SIMULATED_FAILURE] != 0]:
            raise_failure(self.program, slots)


class Player:
    """Steps a simulator from Python, as an environment is stepped, with the problem's own labels."""

    def __init__(self, simulator: Simulator) -> None:
        self._simulator = simulator
        self._number_of = Numbering("action", simulator.actions)
        self._slots = np.zeros(simulator.simulation_size)
        self._generator = np.random.SeedSequence().generate_state(1, np.uint64)
        self._entry = simulator.program.for_python()

    def __reduce__(self) -> tuple[Any, ...]:
        return Player, (self._simulator,), {"_slots": self._slots, "_generator": self._generator}

    def reset(self, seed: int | None = None) -> tuple[Any, dict[str, Any]]:
        if seed is not None:
            self._generator = np.random.SeedSequence(seed).generate_state(1, np.uint64)
        self._slots[SIMULATED_FAILURE] = 0
        return self._call(RESET), {}

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        seen = self._call(self._number_of(action))
        return seen, self._slots.item(SIMULATED_REWARD), self._slots.item(SIMULATED_END) != 0, False, {}

    def try_out(self) -> None:
        """Play at random for a while, to find early faults and anything that compiling has changed."""
        simulator, chance = self._simulator, np.random.default_rng(0)
        self._generator[0], action, length = 0, RESET, 0
        for _ in range(TRIAL_CALLS):
            before = self._generator.item()
            self._call(action)
            check_agreement(simulator.program, self._slots, action, before)
            length = 0 if action == RESET else length + 1
            ended = self._slots[SIMULATED_END] or length == simulator.time_limit
            action = RESET if ended else int(chance.integers(simulator.n_actions))

    def _call(self, action: int) -> Any:
        slots, observations = self._slots, self._simulator.observations
        self._entry(slots.ctypes.data, self._generator.ctypes.data, action)
        if slots[SIMULATED_FAILURE]:
            raise_failure(self._simulator.program, slots)
        if isinstance(observations, Box):
            return slots[SIMULATED_OBSERVATION : SIMULATED_OBSERVATION + len(observations.low)].copy()
        return observations[int(slots[SIMULATED_OBSERVATION])]


def _actions(given: Any) -> Labels:
    if isinstance(given, Real):
        return range(check_count("actions", given, high=MOST_ACTIONS))
    try:
        actions = () if isinstance(given, str) or len(given) > MOST_ACTIONS else tuple(map(as_key, given))
        names = all(isinstance(action, str) for action in actions)
        table = np.array(actions)
    except (TypeError, ValueError):
        actions, names, table = (), False, np.zeros(0)
    numbers = table.dtype.kind in "bif" and table.ndim <= 2 and table.size and np.isfinite(table).all()
    if not actions or len(set(actions)) < len(actions) or not (names or numbers):
        raise InputError(
            f"actions is {brief(given)}; give their number, or a list of up to {MOST_ACTIONS:,} different "
            "numbers, names or tuples of numbers."
        )
    return given if isinstance(given, range) else tuple(map(as_key, table))


def _observations(given: Any) -> tuple[Labels | Box, Ranges]:
    single = not isinstance(given, list | tuple | np.ndarray)
    parts = [
        range(check_count("a size in observations", part)) if isinstance(part, Real) else part
        for part in ([given] if single else given)
    ]
    bounds = [_bounds(part) for part in parts]
    if not bounds or None in bounds:
        raise InputError(
            f"observations is {brief(given)}; give their number, a list of sizes or ranges such as "
            "[4, range(-2, 3)], or a list of bounds such as [(0.0, 1.0), (-math.inf, math.inf)]."
        )
    low, high = np.array(bounds, np.float64).T.copy()
    if not all(isinstance(part, range) for part in parts):
        return Box(tuple(low.tolist()), tuple(high.tolist())), Ranges(low, high, False)
    count, most = math.prod(map(len, parts)), MAX_NUMBERED if single else MAX_LISTED
    if count > most:
        raise InputError(
            f"observations {brief(given)} makes {count:,} rows; keep to {most:,}, or give (low, high) for "
            "each number to have them tile coded."
        )
    return parts[0] if single else tuple(itertools.product(*parts)), Ranges(low, high, True)


def _bounds(part: Any) -> tuple[float, float] | None:
    match part.tolist() if isinstance(part, np.ndarray) else part:
        case range(step=1) if part:
            return part[0], part[-1]
        case [Real() as low, Real() as high] if low < high and not isinstance(part, range):
            return float(low), float(high)
    return None
