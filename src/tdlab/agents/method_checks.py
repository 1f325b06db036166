"""Refusing a user's class where the loop would pass over a part of it, or do other than Python would."""

import difflib
import inspect
from collections.abc import Collection, Iterator
from types import FunctionType
from typing import Any

from tdlab.agents.method_state import Array, Number, State
from tdlab.errors import InputError, suggestion
from tdlab.jit.bytecode import instructions
from tdlab.jit.user_errors import place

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
GIVEN = {"alpha", "epsilon", "temperature", "gamma", "rng", "flip_coin", "behaviour"}
"""What `self` always has."""
_OF_THE_BUILT_IN_UPDATE = {"td_update", "plain_update", "next_value", "table_to_update"}
CLASS_FACTS = "method", "title", "converges_to"


def check_member(kind: type, name: str, member: Any, base: Any) -> None:
    """When the class is defined. `base` is the class of agents."""
    if name in ("__init__", "__post_init__"):
        raise InputError(
            f"{kind.__name__} has {name}; declare its settings in the class instead, as in `sigma: float = "
            "0.5`, what changes as in `count = tdlab.Number()`, and any checks in check_settings(self)."
        )
    if name in HOOKS and not isinstance(member, FunctionType):
        raise InputError(
            f"{kind.__name__}.{name} is not a plain function; remove its decorator. tdlab compiles it itself."
        )
    replaces_a_property = isinstance(member, FunctionType) and isinstance(vars(base).get(name), property)
    taken = name in GIVEN | _OF_THE_BUILT_IN_UPDATE and name not in base.__dataclass_fields__
    if taken or replaces_a_property or (isinstance(member, State) and hasattr(base, name)):
        raise InputError(f"{kind.__name__}.{name} has a name that all agents use; rename it.")


def check_spelling(kind: type, unread: Collection[str], settings: Collection[str]) -> None:
    for name in sorted(unread):
        for meant in difflib.get_close_matches(name, [*settings, *CLASS_FACTS], 1, 0.75):
            raise InputError(f"nothing reads {kind.__name__}.{name}; name it {meant}, or remove it.")


def refuse_unused(kind: type, name: str, function: Any) -> None:
    where = f"{kind.__name__}.{name}, at {place(function.__code__)}, is never called"
    if name in HOOKS:
        raise InputError(f"{where}, since update takes its place; call it there, or remove it.")
    raise InputError(
        f"{where}{suggestion(name, HOOKS)}; tdlab calls {', '.join(HOOKS)}, and whatever those call."
    )


def check_hook(kind: type, name: str, function: Any) -> None:
    where, wanted = f"{kind.__name__}.{name}, at {place(function.__code__)},", HOOKS[name]
    given = list(inspect.signature(function, follow_wrapped=False).parameters.values())[1:]
    required = [parameter for parameter in wanted if parameter not in _OPTIONAL]
    plain = all(one.kind is one.POSITIONAL_OR_KEYWORD for one in given)
    swapped = any(one.name in wanted and one.name != right for one, right in zip(given, wanted, strict=False))
    if swapped or not plain or not len(required) <= len(given) <= len(wanted):
        also = ", in its decorator too" if hasattr(function, "__wrapped__") else ""
        raise InputError(
            f"{where} has the wrong parameters; write {name}({', '.join(['self', *required])}){also}."
        )
    if inspect.isgeneratorfunction(function) or inspect.iscoroutinefunction(function):
        raise InputError(f"{where} would never be run; leave out yield and async.")
    code, before = function.__code__, None
    for step, line, _ in instructions(code) if "q" in wanted else ():
        if step.opname == "STORE_FAST" and step.argval == given[0].name and before == "+=":
            raise InputError(
                f"{place(code, line)} adds to the whole table; add to each q[s], or use q.traces, "
                "which takes constant time."
            )
        before = step.argrepr


def check_uses_of_self(function: Any, members: dict[str, Any], settings: set[str]) -> set[str]:
    """Returns the names that it uses."""
    used = set()
    for name, assigns, where in _uses_of_self(function.__code__):
        member = members.get(name)
        if assigns and isinstance(member, Array):
            raise InputError(
                f"{where} assigns to {name}; assign to its items, as in `self.{name}[:] *= 0.5`."
            )
        if assigns and name in GIVEN:
            raise InputError(f"{where} assigns to {name}, which tdlab sets; give a rate as a schedule.")
        if name not in settings | GIVEN and not isinstance(member, FunctionType | property | State):
            raise InputError(
                f"{where} uses self.{name}; declare it in the class as a setting (`{name}: float = 1`), as "
                f"state (`{name} = tdlab.Number()`, `tdlab.Array(10)`) or as a function with no decorator."
            )
        if assigns and not isinstance(member, Number):
            remedy = "assign to its items" if isinstance(member, State) else "declare what changes"
            raise InputError(f"{where} assigns to {name}; {remedy}, as in `{name} = tdlab.Number()`.")
        used.add(name)
    return used


def _uses_of_self(code: Any) -> Iterator[tuple[str, bool, str]]:
    """Each attribute, whether it is assigned to, and where."""
    loaded, copied = None, False
    for step, line, _ in instructions(code):
        name = step.argval
        if step.opname == "LOAD_GLOBAL" and name == "super":
            raise InputError(
                f"{place(code, line)} uses super(), which cannot be compiled; call self.td_update(q, step) "
                "for the built-in update, or name the class, as in tdlab.Sarsa.bootstrap(self, ...)."
            )
        if loaded in code.co_varnames[:1] and step.opname in ("LOAD_ATTR", "LOAD_METHOD", "STORE_ATTR"):
            # `self.x += 1` copies self before it loads x.
            yield name, copied or step.opname == "STORE_ATTR", place(code, line)
        copied = step.opname == "COPY"
        if not copied:
            loads = "LOAD_FAST" in step.opname or step.opname == "LOAD_DEREF"
            loaded = (name[-1] if isinstance(name, tuple) else name) if loads else None
