"""Reading a method's class: which of its functions are called, what they use, and what is wrong with them."""

import dataclasses
import inspect
from collections.abc import Iterator
from types import CodeType, FunctionType
from typing import Any, NamedTuple

from tdlab.agents.method_state import Number, State, Table
from tdlab.agents.methods.rule import Rule
from tdlab.errors import InputError, suggestion
from tdlab.jit.bytecode import instructions, is_users, outer_values
from tdlab.jit.user_errors import place
from tdlab.support.caching import cache

HOOKS = {
    "bootstrap": ("values", "probabilities", "action"),
    "trace_coefficient": ("values", "probabilities", "action"),
    "preference": ("value", "visits", "state_visits"),
    "begin_step": (),
    "update": ("q", "step"),
    "end_episode": ("q",),
}
"""The functions that tdlab calls, with their parameters."""
_OPTIONAL = {"state_visits"}
_CALLED_BY_THE_LOOP = "preference", "begin_step", "update", "end_episode"
_SHARED = "begin_step", "end_episode"
"""A method's own is called as well as the built-in update's, not in its place."""
GIVEN = {"alpha", "epsilon", "temperature", "gamma", "rng", "flip_coin", "behaviour"}
"""What `self` always has."""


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


def is_built_in(member: Any) -> bool:
    return f"{function_of(member).__module__}".startswith("tdlab.")


def function_of(member: Any) -> Any:
    return member.fget if isinstance(member, property) else member


@cache
def read_method(kind: Any, parts: tuple[type[Rule], ...], base: type) -> Source:
    """`parts` make up the built-in update. `base` is the class of agents, which holds settings alone."""
    own = _members(*reversed(kind.__mro__[: kind.__mro__.index(base)]))
    added = _members(*parts)
    members = _members(Rule) | added | own | {"td_update": added["update"], "plain_update": parts[0].update}
    members["update"] = own.get("update", added["update"])
    settings = {field.name for field in dataclasses.fields(kind)}
    if "bootstrap" not in own and "update" not in own:
        raise InputError(
            f"{kind.__name__} names no method; use Sarsa, ExpectedSarsa or QLearning, or a subclass that "
            "defines bootstrap or update."
        )

    users = {name: member for name, member in own.items() if _is_code(member) and not is_built_in(member)}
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

    in_python = [name for name in users if hasattr(base, name) and not hasattr(Rule, name)]
    used = {*called, *_reached(own, in_python), *(["trace_coefficient"] if builds_on_td else [])}
    for name, member in users.items():
        _check_function(kind, name, member, name in used)
    state = {name: member for name, member in members.items() if isinstance(member, State)}
    state = {name: member for name, member in state.items() if name in called or name in own}
    for name in (own.keys() | settings) & added.keys() & called.keys() - HOOKS.keys():
        if isinstance(added[name], State):
            raise InputError(f"{kind.__name__} has a {name}, and so has the built-in update; rename yours.")
    for name in users.keys() & functions.keys():
        _check_attributes(function_of(users[name]), members, settings)

    names = {name for chain in functions.values() for member in chain for name in _names(member)}
    in_preference = _reached(members, ["preference"]).values()
    own_code = users.keys() & functions.keys()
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
    return Source(outline, functions)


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
    if name not in ("bootstrap", "trace_coefficient", "preference"):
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


def _check_function(kind: type, name: str, member: Any, used: bool) -> None:
    function = function_of(member)
    where = f"{kind.__name__}.{name}, at {place(function.__code__)},"
    if name in HOOKS and not used:
        raise InputError(
            f"{where} is never called, since update takes its place; call it there, or remove it."
        )
    if not used and not isinstance(member, property):
        raise InputError(
            f"{where} is never called{suggestion(name, HOOKS)}; tdlab calls "
            f"{', '.join(HOOKS)}, and whatever those call."
        )
    if name in HOOKS:
        wanted, given = HOOKS[name], list(inspect.signature(function).parameters.values())[1:]
        required = [parameter for parameter in wanted if parameter not in _OPTIONAL]
        plain = all(one.kind is one.POSITIONAL_OR_KEYWORD for one in given)
        if not plain or not len(required) <= len(given) <= len(wanted):
            raise InputError(
                f"{where} has the wrong parameters; write {name}({', '.join(['self', *required])})."
            )


def _check_attributes(function: Any, members: dict[str, Any], settings: set[str]) -> None:
    """Refuse a use of `self` that the loop cannot serve."""
    code, before = function.__code__, None
    for step, line, _ in instructions(code):
        name, where = step.argval, place(code, line)
        if step.opname == "LOAD_GLOBAL" and name == "super":
            raise InputError(
                f"{where} uses super(), which cannot be compiled; call self.td_update(q, step) for the "
                "built-in update, or name the class, as in tdlab.Sarsa.bootstrap(self, ...)."
            )
        if before in code.co_varnames[:1] and step.opname in ("LOAD_ATTR", "LOAD_METHOD", "STORE_ATTR"):
            member = members.get(name)
            if step.opname == "STORE_ATTR" and not isinstance(member, Number):
                remedy = "assign to its items" if isinstance(member, State) else "declare what changes"
                raise InputError(f"{where} assigns to {name}; {remedy}, as in `{name} = tdlab.Number()`.")
            if name not in {*settings, *GIVEN} and not _is_code(member) and not isinstance(member, State):
                raise InputError(
                    f"{where} uses self.{name}; declare it in the class as a setting (`{name}: float = 1`) "
                    f"or as state (`{name} = tdlab.Number()`)."
                )
        if step.opname != "COPY":
            loads = "LOAD_FAST" in step.opname or step.opname == "LOAD_DEREF"
            before = (name[-1] if isinstance(name, tuple) else name) if loads else None
