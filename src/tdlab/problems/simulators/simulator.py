"""A problem written as plain numeric Python functions, which run on the compiled path."""

import inspect
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from tdlab.errors import call, check_count, check_flag, check_number
from tdlab.jit.user_errors import CompileError
from tdlab.jit.user_functions import as_function
from tdlab.kernels.model_sampling import RESET
from tdlab.kernels.run_state import SIMULATED_END, SIMULATED_FAILURE, SIMULATED_OBSERVATION, SIMULATED_REWARD
from tdlab.problems.declared_spaces import Ranges, declared_actions, declared_observations
from tdlab.problems.identity import identity_of
from tdlab.problems.live_environment import DEFAULT_GAMMA, Box, Sampled
from tdlab.problems.option_checks import check_options
from tdlab.problems.simulators.program import Program, the_state
from tdlab.problems.simulators.python_check import check_agreement, raise_failure
from tdlab.problems.simulators.python_simulator import PARAMETERS, TRIAL_CALLS, Code, python_simulator
from tdlab.support.arrays import Floats
from tdlab.support.labels import Numbering

_OPTIONS = ("observations", "actions", "legal", "time_limit", "name", "compiled")


class _OrPython(type):
    """What cannot be compiled comes back as a live problem that steps the same code as Python."""

    def __call__(cls, *arguments: Any, **options: Any) -> Any:
        try:
            return super().__call__(*arguments, **options)
        except _UncompiledError as error:
            return error.args[0]()


class _UncompiledError(Exception):
    """Holds a function that makes the Python form."""


@dataclass(frozen=True, eq=False, init=False, repr=False)
class Simulator(Sampled, metaclass=_OrPython):
    """`reset()` gives a state, and `step(state, action)` gives (next state, reward, terminated).

    The agent sees the state, or else `observe(state)`. `legal(state)` gives the legal actions or a flag for
    each, and `legal(state, action)` whether one is. A function that draws random numbers takes a parameter
    `rng`, with the methods of NumPy's. In place of both functions, give a class or an object with `reset()`
    and `step(action)`.

    `actions` is their number, or a list of the numbers, tuples or names that `step` is to be given.
    `observations` is their number or a range, a list of those for a tuple of whole numbers, or a list of
    (low, high) for continuous ones, where a bound may be infinite.

    Numeric code is compiled, with its helpers and global values as they are now. Any other runs as Python,
    as does all with `compiled=False`, and `notes` says why. `compiled=True` refuses it instead.
    """

    program: Program

    def __init__(
        self,
        reset: Any = None,
        step: Callable[..., Any] | None = None,
        *,
        observations: Any,
        actions: Any,
        gamma: float,
        observe: Callable[..., Any] | None = None,
        legal: Callable[..., Any] | None = None,
        time_limit: int | None = None,
        name: str = "the simulator",
        compiled: bool | None = None,
        notes: tuple[str, ...] = (),
        **derived: Any,
    ) -> None:
        fields: dict[str, Any] = {
            "name": str(name),
            "notes": notes,
            "gamma": check_number("gamma", gamma, 0, 1),
        }
        fields["time_limit"] = None if time_limit is None else check_count("time_limit", time_limit)
        if "program" in derived:  # `dataclasses.replace` hands over all, already checked
            vars(self).update(fields | derived, observations=observations, actions=actions)
            return
        for unknown in derived:
            raise TypeError(f"Simulator got an unexpected keyword argument {unknown!r}")
        fields["observations"], ranges = declared_observations(observations)
        fields["actions"] = declared_actions(actions)
        code = Code.of(reset, step, observe, legal)
        try:
            if compiled is not None and not check_flag("compiled", compiled):
                raise CompileError("compiled=False asks for that.")
            self._compile(code, ranges, fields)
        except CompileError as error:
            if compiled:
                raise
            raise _UncompiledError(partial(python_simulator, code, str(error), ranges, **fields)) from None

    def _compile(self, code: Code, ranges: Ranges, fields: dict[str, Any]) -> None:
        if code.owner is not None:
            raise CompileError("it keeps its state in an object, where step(state, action) would return it.")
        functions = tuple(map(as_function, (code.reset, code.step, code.observe or the_state)))
        program = Program(functions, fields["actions"], ranges, as_function(code.legal))
        parts = dict(zip(PARAMETERS, (*program.functions, program.legal), strict=True))
        parts |= {"actions": fields["actions"], "observations": ranges, "time_limit": fields["time_limit"]}
        super().__init__(**fields, simulation_size=program.size, identity=identity_of(parts))
        vars(self)["program"] = program
        if not program.built_in:
            self.make().try_out()

    def __repr__(self) -> str:
        return f"<Simulator {self.name}: {self.describe()}>"

    @property
    def ranges(self) -> Ranges:
        return self.program.ranges

    def make(self) -> "Player":
        return Player(self)

    def open(self, seed: int, run: int, reset_seed: int) -> AbstractContextManager[Any]:
        return nullcontext(self.make())

    def check(self, simulations: Floats) -> None:
        """Raise the error that stopped a run, if any has. Each row holds one run's slots."""
        for slots in simulations[simulations[:, SIMULATED_FAILURE] != 0]:
            raise_failure(self.program, slots)


def from_class(plain: Any, gamma: float | None, observe: Any, options: dict[str, Any]) -> Sampled:
    """A class or an object with `reset` and `step`. Options that are not a simulator's go to the class."""
    name = getattr(plain, "__name__", type(plain).__name__)
    ours = {option: options[option] for option in _OPTIONS if option in options}
    ours.setdefault("name", name)
    if theirs := {option: value for option, value in options.items() if option not in ours}:
        check_options(name, plain if inspect.isclass(plain) else lambda: None, theirs)
        plain = call(name, partial(plain, **theirs))
    return Simulator(plain, gamma=DEFAULT_GAMMA if gamma is None else gamma, observe=observe, **ours)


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
        return self._call(RESET), self._info()

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        seen = self._call(self._number_of(action))
        return (
            seen,
            self._slots.item(SIMULATED_REWARD),
            self._slots.item(SIMULATED_END) != 0,
            False,
            self._info(),
        )

    def try_out(self) -> None:
        """Play at random for a while, to find early faults and anything that compiling has changed."""
        simulator, chooser = self._simulator, np.random.default_rng(0)
        self._generator[0], action, length = 0, RESET, 0
        for _ in range(TRIAL_CALLS):
            before = self._generator.item()
            self._call(action)
            check_agreement(simulator.program, self._slots, action, before)
            length = 0 if action == RESET else length + 1
            ended = self._slots[SIMULATED_END] or length == simulator.time_limit
            legal = np.flatnonzero(self._info().get("action_mask", [1] * simulator.n_actions))
            action = RESET if ended else int(chooser.choice(legal))

    def _info(self) -> dict[str, Any]:
        mask = self._slots[self._simulator.program.places.mask :]
        return {"action_mask": mask != 0} if len(mask) and not self._slots[SIMULATED_END] else {}

    def _call(self, action: int) -> Any:
        slots, observations = self._slots, self._simulator.observations
        self._entry(slots.ctypes.data, self._generator.ctypes.data, action)
        if slots[SIMULATED_FAILURE]:
            raise_failure(self._simulator.program, slots)
        if isinstance(observations, Box):
            return slots[SIMULATED_OBSERVATION : SIMULATED_OBSERVATION + len(observations.low)].copy()
        return observations[int(slots[SIMULATED_OBSERVATION])]
