"""A simulator that does not compile, stepped as Python like any live environment."""

import inspect
from dataclasses import dataclass
from functools import partial
from reprlib import repr as brief
from typing import Any, NamedTuple

import numpy as np

from tdlab.errors import InputError, call
from tdlab.jit.user_digest import shares_state
from tdlab.problems.declared_spaces import ObservationCheck, Ranges
from tdlab.problems.identity import environment_parts, identity_of
from tdlab.problems.live_environment import Live
from tdlab.support.labels import Labels, Numbering, own_copy

TRIAL_CALLS = 100
PARAMETERS = {"reset": (), "step": ("state", "action"), "observe": ("state",), "legal": ("state",)}


class Code(NamedTuple):
    """What the user gave."""

    reset: Any
    step: Any
    observe: Any
    legal: Any
    owner: Any = None
    """In place of `reset` and `step`, a class or an object that keeps the state itself."""

    @classmethod
    def of(cls, reset: Any, step: Any, observe: Any, legal: Any) -> "Code":
        owner: Any = getattr(step, "__self__", None) if step is not None else reset
        if hasattr(owner, "reset") and hasattr(owner, "step"):
            method = step or owner.step
            if _count_required(method) - inspect.isclass(owner) < 2:
                return cls(None, None, observe, legal, owner)
            if step is None:
                made: Any = call(owner.__name__, owner) if inspect.isclass(owner) else owner
                reset, step = made.reset, made.step
        code = cls(reset, step, observe, legal)
        for role, function in zip(PARAMETERS, code, strict=False):
            if function is not None or role in ("reset", "step"):
                _check_parameters(role, function)
        return code


@dataclass(frozen=True, eq=False, kw_only=True, repr=False)
class PythonSimulator(Live):
    ranges: Ranges

    def __repr__(self) -> str:
        return f"<Simulator {self.name}, run as Python: {self.describe()}>"


def python_simulator(code: Code, reason: str, ranges: Ranges, **fields: Any) -> PythonSimulator:
    check = ObservationCheck(fields["observations"], ranges, "observe" if code.observe else "the simulator")
    make = partial(_Player, code, check, fields["actions"])
    fields["notes"] = (
        f"The simulator runs as Python, many times slower than compiled: {reason}",
        *fields["notes"],
    )
    parts = {"actions": fields["actions"], "observations": ranges, "time_limit": fields["time_limit"]}
    for role, part in code._asdict().items():
        # An object changes as it is played, so only its settings count.
        holder = part if role == "owner" else getattr(part, "__self__", None)
        if holder is None or inspect.isclass(holder):
            parts[role] = part
        else:
            parts |= environment_parts(holder) | {role: getattr(part, "__func__", None)}
    shared = code.owner is not None and not inspect.isclass(code.owner)
    simulator = PythonSimulator(
        make=make,
        shared=shared,
        forks=not (shared or shares_state(code)),
        ranges=ranges,
        identity=identity_of(parts),
        **fields,
    )
    call(f"{simulator.name}, in random play,", partial(_try_out, simulator))
    return simulator


def is_predicate(legal: Any) -> bool:
    """Whether it is `legal(state, action)`, and not `legal(state)`."""
    return _count_required(legal) == 2


def listing(legal: Any, actions: Labels) -> Any:
    """`legal` as a function of the state alone."""
    return (
        (lambda state: [bool(legal(state, action)) for action in actions]) if is_predicate(legal) else legal
    )


def as_flags(given: Any, actions: Labels, number_of: Numbering) -> Any:
    """One for each action, from flags or from the legal actions themselves."""
    items = given.tolist() if isinstance(given, np.ndarray) else list(given)
    if items and all(isinstance(item, bool | np.bool_) for item in items):
        mask, sound = np.array(items), len(items) == len(actions)
    else:
        mask = np.zeros(len(actions), np.bool_)
        mask[list(map(number_of, items))] = True
        sound = mask.sum() == len(items)
    if not (sound and mask.any()):
        raise InputError(
            f"the legal actions are {brief(given)}; give at least one and none twice, or True or False for "
            f"each of the {len(actions)}."
        )
    return mask


class _Player:
    """The methods of an environment, with the problem's own labels."""

    def __init__(self, code: Code, check: ObservationCheck, actions: Labels) -> None:
        self._check, self._actions, self._number_of = check, actions, Numbering("action", actions)
        owner: Any = code.owner() if inspect.isclass(code.owner) else code.owner
        self._owner = owner
        reset, step = code[:2] if owner is None else (owner.reset, owner.step)
        self._rng = np.random.default_rng()
        self._reset, self._step, self._observe = map(self._with_rng, (reset, step, code.observe))
        self._legal = code.legal and listing(code.legal, actions)
        own = getattr(owner, "legal_actions", getattr(owner, "action_masks", None))
        if own and code.legal is None:
            self._legal = lambda _: own() if own.__name__ == "legal_actions" else np.asarray(own(), np.bool_)
        self._state: Any = None

    def reset(self, seed: int | None = None) -> tuple[Any, dict[str, Any]]:
        if seed is not None:
            self._rng.bit_generator.state = np.random.PCG64(seed).state
        self._state = first = self._reset()
        if self._owner is not None and type(first) is tuple and len(first) == 2 and type(first[1]) is dict:
            self._state = first[0]
        return self._look(False)

    def step(self, action: Any) -> tuple[Any, Any, bool, bool, dict[str, Any]]:
        stateless = self._owner is None
        result = self._step(self._state, action) if stateless else self._step(action)
        if not isinstance(result, tuple | list) or len(result) not in ((3,) if stateless else (3, 4, 5)):
            raise InputError(
                f"step gave {brief(result)}; give (next state, reward, terminated) from every branch."
            )
        self._state, reward, terminated, *rest = result
        truncated = bool(rest) and not isinstance(rest[0], dict) and bool(rest[0])
        if rest and isinstance(rest[0], dict) and rest[0].get("TimeLimit.truncated"):
            terminated, truncated = False, True
        seen, info = self._look(terminated)
        return seen, reward, bool(terminated), truncated, info

    def _look(self, last: bool) -> tuple[Any, dict[str, Any]]:
        seen = self._check(self._observe(self._state) if self._observe else self._state, last)
        if last or not self._legal:
            return seen, {}
        return seen, {"action_mask": as_flags(self._legal(self._state), self._actions, self._number_of)}

    def _with_rng(self, function: Any) -> Any:
        takes_rng = function and "rng" in inspect.signature(function).parameters
        return partial(function, rng=self._rng) if takes_rng else function


def _try_out(simulator: PythonSimulator) -> None:
    """Play at random for a while, to find early faults."""
    chooser, ended = np.random.default_rng(0), True
    with simulator.open(0, 0, 0) as env:
        for number in range(TRIAL_CALLS):
            if ended:
                (_, info), length = env.reset(None if number else 0), 0
            legal = np.flatnonzero(info.get("action_mask", np.ones(simulator.n_actions)))
            _, reward, terminated, truncated, info = env.step(
                own_copy(simulator.actions[chooser.choice(legal)])
            )
            if not isinstance(reward, int | float | np.number | np.bool_ | np.ndarray):
                raise InputError(f"step gave the reward {brief(reward)}; give a number as the reward.")
            length += 1
            ended = terminated or truncated or length == simulator.time_limit


def _count_required(function: Any) -> int:
    parameters = inspect.signature(function).parameters.values()
    return sum(
        part.default is part.empty and part.name != "rng" and "VAR" not in part.kind.name
        for part in parameters
    )


def _check_parameters(role: str, function: Any) -> None:
    if not callable(function):
        raise InputError(f"{role} is {brief(function)}; give a function.")
    signature = inspect.signature(function)
    wanted = ("state", "action") if role == "legal" and is_predicate(function) else PARAMETERS[role]
    draws = role != "legal"
    try:
        signature.bind(*wanted, **{"rng": None} if draws and "rng" in signature.parameters else {})
    except TypeError:
        other = (
            f"{role}({', '.join([*wanted, 'rng'])}) to draw random numbers"
            if draws
            else "legal(state, action)"
        )
        raise InputError(
            f"{getattr(function, '__name__', role)}{signature} does not suit {role}; write "
            f"{role}({', '.join(wanted)}), or {other}."
        ) from None
