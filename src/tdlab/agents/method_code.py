"""Making the `self` that a method's functions get in the loop: a struct with its settings, state and code."""

import functools
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, NamedTuple

from tdlab.agents.agent import Agent
from tdlab.agents.features.feature_maps import FeatureFunction
from tdlab.agents.method_outline import Outline, function_of, is_built_in
from tdlab.agents.method_state import Array, Number, Table
from tdlab.agents.schedules import Function
from tdlab.jit.compiler import ALLOCATING, inline
from tdlab.jit.disk_cache import source_digest
from tdlab.jit.pipelines import METHOD_PREFIX, OWN_METHOD_PREFIX
from tdlab.jit.pointers import Pointer, array_at
from tdlab.jit.rng import below, draw
from tdlab.jit.structs import compiled_with, new_struct
from tdlab.jit.user_rng import Rng
from tdlab.kernels.behaviour import action_selection
from tdlab.kernels.values import table
from tdlab.kernels.values.fourier import find_cosines


class MethodCode(NamedTuple):
    python: type
    """The class of `self`."""
    users: Any = None
    """The `UserCode` in it, if there is any."""

    @contextmanager
    def explaining_errors(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            if self.users is None or (explained := self.users.explain(error)) is None:
                raise
            raise explained from error


class _Self:
    _record: Any
    _q: table.Table

    @property
    def alpha(self) -> float:
        return float(self._q.run.alpha.now)

    @property
    def epsilon(self) -> float:
        return float(self._q.run.exploration.now)

    temperature = epsilon

    @property
    def gamma(self) -> float:
        return float(self._q.run.gamma)

    @property
    def rng(self) -> Rng:
        return Rng((self._q.run,))

    @property
    def behaviour(self) -> Any:
        return action_selection.behaviour(self._q)

    def flip_coin(self) -> int:
        return below(draw(self._q.run), 2)

    def alpha_at(self, steps: int, episodes: int, visits: float) -> float:
        return 0.0

    exploration_at = alpha_at

    def find_features(self, point: Pointer, features: Pointer) -> None:
        find_cosines(self._q.buffers.tiling, self._q.spec.features, point, features)


_FIELDS = {"_record": Any, "_shapes": Pointer, "_floats": Pointer, "_ints": Pointer, "_q": table.Table}


def method_code(agent: Agent, continuous: bool = False) -> MethodCode:
    """Users' functions are taken as they are now, with the values that they read."""
    outline, functions, _ = agent.source()
    rates = {"alpha_at": agent.alpha, "exploration_at": agent.exploration}
    settings: dict[str, Any] = {name: rate for name, rate in rates.items() if isinstance(rate, Function)}
    if continuous and isinstance(agent.features, FeatureFunction):  # otherwise they have been tabulated
        settings["find_features"] = agent.features
    agent.require_code()
    if not outline.own_code and not settings:
        return _built_in(outline, tuple(functions.items()))
    from tdlab.agents.user_code import UserCode

    users = UserCode(agent, functions, settings)

    def members() -> dict[str, Any]:
        taken = {key: _in_turn(*(users.take(key, one) for one in chain)) for key, chain in functions.items()}
        return _members(outline, taken | {key: users.take_setting(key, one) for key, one in settings.items()})

    if not agent.compiled:
        return MethodCode(dataclass(type(agent.title, (_Self,), members()), repr=False), users)
    name = f"{OWN_METHOD_PREFIX}{users.digest()}_{_digest_of_built_ins(outline, tuple(functions.items()))}"
    if name not in _made:
        _made[name] = MethodCode(new_struct(name, _Self, members()), users)
    return _made[name]


_made: dict[str, MethodCode] = {}


@functools.cache
def _built_in(outline: Outline, functions: tuple[Any, ...]) -> MethodCode:
    members = {name: _in_turn(*chain) for name, chain in functions}
    name = f"{METHOD_PREFIX}{_digest_of_built_ins(outline, functions)}"
    return MethodCode(new_struct(name, _Self, _members(outline, members)))


def _digest_of_built_ins(outline: Outline, functions: tuple[Any, ...]) -> str:
    ours = [(name, function_of(one)) for name, chain in functions for one in chain if is_built_in(one)]
    modules = sorted({__name__, *(function.__module__ for _, function in ours)})
    return source_digest(*modules, salt=repr((outline, [(name, one.__qualname__) for name, one in ours])))


def _members(outline: Outline, functions: dict[str, Any]) -> dict[str, Any]:
    members: dict[str, Any] = {"__annotations__": _FIELDS, **functions}
    arrays = [(key, state) for key, state in outline.state if isinstance(state, Array)]
    for number, (key, state) in enumerate(arrays):
        members[key] = _array(4 * number, len(state.shape), state.whole)
    for field, key in enumerate(reversed(own_tables(outline)), 1):
        members[key] = _table(field)
    for key in (*outline.settings, *(key for key, state in outline.state if isinstance(state, Number))):
        members[key] = _InRecord(key)
    return members


def own_tables(outline: Outline) -> list[str]:
    """In the order of their fields, which are the last of a row."""
    tables = {name: state.averaged for name, state in outline.state if isinstance(state, Table)}
    return sorted(tables, key=tables.__getitem__)


def _in_turn(first: Any, *rest: Any) -> Any:
    """`begin_step` or `end_episode` of several parts, as one function."""
    if not rest:
        return first
    first, second = inline(first), inline(_in_turn(*rest))

    def begin_step(self: Any) -> None:
        first(self)
        second(self)

    def end_episode(self: Any, q: Any) -> None:
        first(self, q)
        second(self, q)

    return begin_step if first.__code__.co_argcount == 1 else end_episode


def _array(at: int, dimensions: int, whole: bool) -> property:
    def floats(self: Any) -> Any:
        return array_at(self._floats + self._shapes[at], self._shapes + (at + 1), dimensions)

    def ints(self: Any) -> Any:
        return array_at(self._ints + self._shapes[at], self._shapes + (at + 1), dimensions)

    # Numba lets only code that counts references return an array. This one has none to count.
    return property(compiled_with(ALLOCATING)(ints if whole else floats))


def _table(from_last: int) -> property:
    return property(lambda self: self._q.other(self._q.spec.fields - from_last))


class _InRecord:
    """In plain Python, a field of the method's record. Compiled code finds those by itself."""

    def __init__(self, name: str) -> None:
        self._name = name

    def __get__(self, agent: Any, kind: Any) -> Any:
        return self if agent is None else getattr(agent._record, self._name)

    def __set__(self, agent: Any, value: Any) -> None:
        if isinstance(value, float) and not isinstance(getattr(agent._record, self._name), float):
            raise TypeError(f"{self._name} is declared with dtype=int, and is given a float")
        setattr(agent._record, self._name, value)
