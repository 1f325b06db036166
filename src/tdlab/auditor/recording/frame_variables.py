"""The values of running code's variables, and the tables that it can reach."""

import sys
from collections.abc import Iterable, Iterator, Mapping
from functools import cache
from types import FrameType, FunctionType, ModuleType, NoneType
from typing import Any

import numpy as np

from tdlab.auditor.recording.instrument import is_users
from tdlab.auditor.recording.q_snapshots import is_table
from tdlab.auditor.variable_names import role_of

Variables = dict[str, Any]
"""Numbers, flags and short texts by name. A name that an inner scope hides gets a prime: `alpha'`."""

_SHORT = 8
_PLAIN = {int, float, bool, str}
_IGNORED = {FunctionType, ModuleType, type, NoneType}


@cache
def _kind(cls: type) -> str | None:
    if issubclass(cls, int | float | str | np.number | np.bool_):
        return "value"
    if issubclass(cls, tuple | list | np.ndarray):
        return "sequence"
    if issubclass(cls, dict):
        return "dict"
    module = cls.__module__ or ""
    if module.startswith("tdlab.") or module == "builtins" or issubclass(cls, type):
        return "object" if module.startswith(("tdlab.agents", "tdlab.learning")) else None
    home = getattr(sys.modules.get(module), "__file__", None)
    own = is_users(home) if isinstance(home, str) else module not in sys.builtin_module_names
    return "object" if own or module == "__main__" or cls.__name__.endswith("Namespace") else None


def _attributes(thing: object) -> dict[str, Any]:
    slots = [name for name in getattr(type(thing), "__slots__", ()) if not name.startswith("__")]
    return {name: getattr(thing, name, None) for name in slots} | getattr(thing, "__dict__", {})


def scopes(frames: list[FrameType]) -> list[Mapping[str, Any]]:
    """The variables of each frame, innermost first, and then the modules'."""
    modules = {id(frame.f_globals): frame.f_globals for frame in frames}
    return [frame.f_locals for frame in frames if frame.f_code.co_name != "<module>"] + list(modules.values())


def frame_variables(namespaces: Iterable[Mapping[str, Any]]) -> Variables:
    """The plain values of the variables, of their short sequences and of their objects' attributes."""
    variables: Variables = {}
    seen: set[int] = set()

    def take(name: str, value: Any, depth: int) -> None:
        kind = _kind(type(value))  # type: ignore[arg-type]
        if kind == "value":
            while name in variables:
                name += "'"
            variables[name] = value.item() if isinstance(value, np.generic) else value
        elif kind == "sequence":
            if isinstance(value, np.ndarray):
                value = value.tolist() if value.ndim == 1 and value.size <= _SHORT else ()
            if 0 < len(value) <= _SHORT and depth < 3 and (name[0] != "<" or isinstance(value, tuple)):
                for i, part in enumerate(value):
                    take(f"{name}[{i}]", part, depth + 2)
        elif kind and depth < 3 and id(value) not in seen:
            seen.add(id(value))
            if kind == "object" or (len(value) <= 2 * _SHORT and role_of(name) != "q"):  # a dict of settings
                for key, part in (_attributes(value) if kind == "object" else value).items():
                    if isinstance(key, str) and key and _kind(type(part)):  # type: ignore[arg-type]
                        take(key, part, depth + (1 if kind == "object" else 3))

    for namespace in namespaces:
        for name, value in list(namespace.items()):
            if name[:2] in ("__", "<<") or (cls := type(value)) in _IGNORED:
                continue
            if cls in _PLAIN and name not in variables:  # by far the commonest case
                variables[name] = value
            elif _kind(cls):  # type: ignore[arg-type]
                take(name, value, 0)
    return variables


@cache
def _table_property(cls: type) -> str | None:
    return next(
        (n for n in dir(cls) if role_of(n) == "q" and isinstance(getattr(cls, n, None), property)), None
    )


def reachable_tables(namespace: Mapping[Any, Any], depth: int = 0) -> Iterator[tuple[str, Any, bool]]:
    """Each table's name, with either the table and False, or the object whose property it is and True."""
    for key, value in list(namespace.items()):
        name, kind = str(key), _kind(type(value))  # type: ignore[arg-type]
        if name.startswith(("__", "<")):
            continue
        if is_table(value):
            yield name, value, False
        elif kind == "object" and (exposed := _table_property(type(value))):  # type: ignore[arg-type]
            yield exposed, value, True
        elif kind == "object" and depth < 3:
            yield from reachable_tables(_attributes(value), depth + 1)
        elif isinstance(value, dict | list | tuple) and len(value) <= _SHORT and depth < 2:
            yield from reachable_tables(
                value if isinstance(value, dict) else dict(enumerate(value)), depth + 1
            )
