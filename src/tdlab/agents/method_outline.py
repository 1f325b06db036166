"""Reading a method's class: which of its functions are called, and what they use."""

import dataclasses
from collections.abc import Iterator
from types import CodeType, FunctionType
from typing import Any, NamedTuple

import numpy as np

from tdlab.agents import method_checks
from tdlab.agents.method_checks import GIVEN, HOOKS
from tdlab.agents.method_state import State, Table
from tdlab.agents.methods.rule import Rule
from tdlab.errors import InputError, suggestion
from tdlab.jit.bytecode import instructions, is_users, outer_values
from tdlab.support.caching import cache

_CALLED_BY_THE_LOOP = "preference", "begin_step", "update", "end_episode"
_SHARED = "begin_step", "end_episode"
"""A method's own is called as well as the built-in update's, not in its place."""


class Outline(NamedTuple):
    """All that must be known of a method to hold its runs. A saved result keeps this, and no code."""

    settings: tuple[str, ...]
    """The numeric settings that its functions read."""
    state: tuple[tuple[str, State], ...]
    traced: bool
    prefers: bool
    draws_preferences: bool
    needs_next_action: bool
    builds_on_td: bool
    """Whether the built-in update takes part."""
    own_code: bool
    own_tables: bool
    """Whether the user's code is given a table, or has one."""


class Source(NamedTuple):
    outline: Outline
    functions: dict[str, tuple[Any, ...]]
    """By name: the function or property, or several functions that are called in turn."""
    read_by_user: frozenset[str] = frozenset()
    """What the user's functions take from `self`."""


def is_built_in(member: Any) -> bool:
    return f"{function_of(member).__module__}".startswith("tdlab.")


def function_of(member: Any) -> Any:
    return member.fget if isinstance(member, property) else member


def read_method(kind: Any, parts: tuple[type[Rule], ...], base: type) -> Source:
    """`parts` make up the built-in update. `base` is the class of agents, which holds settings alone."""
    classes = kind.__mro__[: kind.__mro__.index(base)]
    # A notebook may assign to a class after its first use.
    version = tuple(id(member) for one in classes if not is_built_in(one) for member in vars(one).values())
    return _read_method(classes, parts, base, version)[0]


@cache
def _read_method(classes: Any, parts: tuple[type[Rule], ...], base: Any, _: Any) -> tuple[Source, Any]:
    """Also returns the members, which keeps their ids from being reused."""
    kind, declared = classes[0], _members(*reversed(classes))
    settings = {field.name for field in dataclasses.fields(kind)}
    own = {name: one if name in settings else _as_code(one, kind) for name, one in declared.items()}
    added = _members(*parts)
    members = _members(Rule) | added | own | {"td_update": added["update"], "plain_update": parts[0].update}
    members["update"] = own.get("update", added["update"])
    if "bootstrap" not in own and "update" not in own:
        raise InputError(
            f"{kind.__name__} names no method; use Sarsa, ExpectedSarsa or QLearning, or a subclass that "
            "defines bootstrap or update."
        )

    users = {name: member for name, member in own.items() if _is_code(member) and not is_built_in(member)}
    users = {name: member for name, member in users.items() if name not in settings}
    members |= {name: own.get(name, vars(Rule)[name]) for name in _SHARED}
    called = _reached(members, _CALLED_BY_THE_LOOP)
    builds_on_td = "update" not in own or "td_update" in called
    functions: dict[str, tuple[Any, ...]] = {}
    for name in _SHARED if builds_on_td else ():
        chain = [vars(part)[name] for part in parts if name in vars(part)]
        if chain:
            functions[name] = (*chain, own[name]) if name in own else tuple(chain)
        for function in chain:
            called |= _reached(members | {name: function}, [name])
    functions = {name: (member,) for name, member in called.items() if _is_code(member)} | functions
    functions = {name: chain for name, chain in functions.items() if name not in settings}

    in_python = [name for name in users if hasattr(base, name) and not hasattr(Rule, name)]
    used = {*called, *_reached(own, in_python), *(["trace_coefficient"] if builds_on_td else [])}
    for name, member in users.items():
        if name not in used and not isinstance(member, property) and not _left_behind(name, classes):
            method_checks.refuse_unused(kind, name, member)
        if name in HOOKS:
            method_checks.check_hook(kind, name, member)
    state = {name: member for name, member in members.items() if isinstance(member, State)}
    state = {name: member for name, member in state.items() if name in called or name in own}
    for name in (own.keys() | settings) & added.keys() & called.keys() - HOOKS.keys():
        if isinstance(added[name], State):
            raise InputError(f"{kind.__name__} has a {name}, and so has the built-in update; rename yours.")
    own_code = users.keys() & functions.keys()
    read_by_user = frozenset(
        used
        for name in own_code
        for used in method_checks.check_uses_of_self(function_of(users[name]), members, settings)
    )
    written = [_members(one) for one in classes if not is_built_in(one)]
    mentioned = {name for one in written for member in one.values() for name in _names(member)}
    mentioned |= {size for one in state.values() for size in one.shape if isinstance(size, str)}
    values = {name for one in written for name in one if isinstance(one[name], int | float | str)}
    unread = {name for name in values - mentioned if not hasattr(base, name)} - set(method_checks.CLASS_FACTS)
    method_checks.check_spelling(kind, unread - called.keys(), base.__dataclass_fields__)

    names = {name for chain in functions.values() for member in chain for name in _names(member)}
    in_preference = _reached(members, ["preference"]).values()
    outline = Outline(
        settings=tuple(sorted(names & settings - GIVEN)),
        state=tuple(state.items()),
        traced="traces" in names,
        prefers="preference" in own | added,
        draws_preferences=any({"rng", "flip_coin"} & _names(member) for member in in_preference),
        needs_next_action=any(_needs_next_action(name, chain[-1]) for name, chain in functions.items()),
        builds_on_td=builds_on_td,
        own_code=bool(own_code),
        own_tables=any(_reaches_a_table(name, members) for name in own_code),
    )
    return Source(outline, functions, read_by_user), declared


def _as_code(member: Any, kind: Any) -> Any:
    """A constant of a user's class becomes a property, which is compiled and digested as any other."""
    if is_built_in(kind) or not isinstance(member, int | float | tuple | np.number | np.ndarray):
        return member
    if isinstance(member, np.ndarray):
        member = member.view()
        member.flags.writeable = False

    def constant(self: Any) -> Any:
        return member

    constant.__module__ = kind.__module__
    return property(constant)


def _left_behind(name: str, classes: tuple[type, ...]) -> bool:
    """Whether a function is a parent's, which a subclass with functions of its own need not call."""
    owner = next(number for number, one in enumerate(classes) if name in vars(one))
    misspelt = name not in HOOKS and suggestion(name, HOOKS)
    return not misspelt and not HOOKS.keys().isdisjoint(_members(*classes[:owner]))


def _members(*classes: type) -> dict[str, Any]:
    return {name: member for kind in classes for name, member in vars(kind).items() if name[:2] != "__"}


def _is_code(member: Any) -> bool:
    return isinstance(member, FunctionType | property)


def _names(member: Any, seen: tuple[Any, ...] = ()) -> set[str]:
    """The attributes and globals that a function reads, with those of the user's functions that it calls."""
    function = function_of(member)
    if not isinstance(function, FunctionType) or function in seen:
        return set()
    names, outer = (
        {name for code in _codes(function.__code__) for name in code.co_names},
        outer_values(function),
    )
    for name in () if is_built_in(function) else [*names, *function.__code__.co_freevars]:
        value = outer.get(name)
        for callee in [getattr(value, one, None) for one in names] if isinstance(value, type) else [value]:
            if isinstance(callee, FunctionType) and is_users(callee.__module__):
                names |= _names(callee, (*seen, function))
    return names


def _codes(code: CodeType) -> Iterator[CodeType]:
    yield code
    for inner in code.co_consts:
        if isinstance(inner, CodeType):
            yield from _codes(inner)


def _reached(members: dict[str, Any], names: Any) -> dict[str, Any]:
    reached, waiting = {}, list(names)
    while waiting:
        if (name := waiting.pop()) in members and name not in reached:
            reached[name] = members[name]
            waiting += sorted(_names(members[name]) - set(_CALLED_BY_THE_LOOP))
    return reached


def _reaches_a_table(name: str, members: dict[str, Any]) -> bool:
    if name not in ("bootstrap", "trace_coefficient", "preference") and callable(members[name]):
        return True
    return any(isinstance(members.get(used), Table) for used in _names(members[name]))


def _needs_next_action(name: str, member: Any) -> bool:
    code = function_of(member).__code__
    if name not in ("bootstrap", "trace_coefficient"):
        passes_it_on = is_built_in(member) and _names(member) & {"bootstrap", "trace_coefficient"}
        return "next_action" in _names(member) and not passes_it_on
    loads = (
        step.argval for step, *_ in instructions(code) if "LOAD" in step.opname and "CONST" not in step.opname
    )
    return any(code.co_varnames[3] in (names if isinstance(names, tuple) else [names]) for names in loads)
