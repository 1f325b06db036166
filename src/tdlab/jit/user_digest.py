"""A digest of users' functions, classes and objects, with all that they read and call.

It is equal across processes of one Python version. It ignores comments, docstrings and layout.
"""

import dataclasses
import dis
import functools
import hashlib
import itertools
import random
import sys
from collections.abc import Iterable, Iterator
from types import BuiltinFunctionType, CodeType, FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np

from tdlab.jit.bytecode import instructions, is_users, outer_values, references
from tdlab.jit.user_randomness import GENERATORS

_DEEPEST = 200
"""Linked objects, such as the nodes of a map, can pass Python's limit on recursion."""
_PLAIN = (type(None), bool, int, float, complex, str, bytes, range, slice, type(...))
_RECORDING = {"append", "extend", "add", "write", "clear"}
"""A container that code calls these on is a log or a cache, whose contents differ from run to run."""


def digest(*values: Any, compiled: bool = False) -> str:
    """Changes when anything that decides what `values` do changes. Installed packages count by version.

    With `compiled`, it is a key for machine code. It then also covers the files and lines that errors name,
    and the code of installed packages, which `Copier` compiles like any other.
    """
    return _Digester(compiled).digest(values)[:16]


def generators_of(value: Any) -> list[Any]:
    """The random generators among all that `value` holds, reads and calls."""
    found = (part for part in _Walker().reached(value) if isinstance(part, GENERATORS))
    return [generator for generator in found if not isinstance(generator, random.SystemRandom)]


def shares_state(*values: Any) -> bool:
    """Whether they record in a global or a class, or hold a file or a connection that forks would share."""
    walker = _Walker()
    walker.reached(values)
    return walker.met_changing_state


def holds_code(value: Any) -> bool:
    """Whether its digest rests on bytecode, and so on the version of Python."""
    return any(isinstance(part, CodeType) for part in _Walker().reached(value))


class _Digester:
    def __init__(self, compiled: bool = False) -> None:
        self._compiled = compiled
        self._depth = 0
        self.met_changing_state = False
        self._known: dict[int, tuple[Any, str]] = {}
        """Holding each value keeps its id from being reused."""

    def digest(self, value: Any) -> str:
        if type(value) in _PLAIN:
            return repr(value)
        if id(value) not in self._known:
            self._known[id(value)] = value, "itself"
            self._depth += 1
            parts = self._parts(value) if self._depth < _DEEPEST else ()
            text = " ".join([type(value).__name__, *map(self.digest, parts)])
            self._depth -= 1
            self._known[id(value)] = value, hashlib.sha256(text.encode(errors="replace")).hexdigest()
        return self._known[id(value)][1]

    def _parts(self, value: Any) -> Iterable[Any]:
        match value:
            case np.ndarray() | np.generic():
                data = value.tolist() if value.dtype.hasobject else hashlib.sha256(value.tobytes()).digest()
                return str(value.dtype), value.shape, data
            case tuple() | list():
                return value if type(value) in (tuple, list) else (type(value), *value)
            case set() | frozenset():
                return sorted(map(self.digest, value))
            case dict():
                return value.items()
            case CodeType():
                return self._code(value)
            case FunctionType():
                return self._function(value)
            case type():
                return self._class(value)
            case MethodType():
                return value.__func__, value.__self__
            case BuiltinFunctionType():
                return value.__module__, value.__qualname__, value.__self__
            case ModuleType():
                return (value.__name__,) if self._follows(value.__name__) else _installed(value.__name__)
            case property():
                return value.fget, value.fset
            case functools.cached_property():
                return (value.func,)
            case staticmethod() | classmethod():
                return (value.__func__,)
        return self._instance(value)

    def _code(self, code: CodeType) -> Iterator[Any]:
        yield code.co_argcount, code.co_kwonlyargcount, code.co_varnames, code.co_exceptiontable
        for step in dis.get_instructions(code):
            if step.opname not in ("EXTENDED_ARG", "NOP"):
                yield step.opname
                yield (
                    code.co_consts[step.arg or 0] if step.opcode in dis.hasconst else step.argrepr or step.arg
                )
        if self._compiled:
            yield code.co_filename, list(code.co_lines())

    def _function(self, function: Any) -> Iterator[Any]:
        code, outer = function.__code__, outer_values(function)
        if not self._follows(function.__globals__.get("__name__")):
            yield function.__qualname__, _installed(function.__module__)
            yield [outer.get(name) for name in code.co_freevars]
            return
        yield code, function.__defaults__, function.__kwdefaults__
        paths = [path for path, _ in references(code)]
        changing = {path[0] for path in paths if len(path) == 2 and path[1] in _RECORDING}
        changing |= {
            step.argval for step, _, is_outer in instructions(code) if is_outer and "STORE" in step.opname
        }
        for name, *attributes in paths:
            value = outer.get(name)
            while attributes and isinstance(value, ModuleType) and self._follows(value.__name__):
                value = getattr(value, attributes.pop(0), None)
            if name not in changing or not isinstance(value, (*_PLAIN, list, set)):
                yield value
            else:
                self.met_changing_state = True

    def _class(self, kind: type) -> Iterator[Any]:
        """Of a library's class, only what a user has patched onto it."""
        for base in kind.__mro__:
            follows = self._follows(base.__module__)
            yield base.__name__, None if follows else _installed(base.__module__)
            changing = _changed_attributes(base) if follows else ()
            self.met_changing_state |= any(name in vars(base) for name in changing)
            for name, member in sorted(vars(base).items()):
                if name.startswith("__annotate"):  # Python 3.14 makes it, and it holds the whole class
                    continue
                if isinstance(member, FunctionType):
                    if self._follows(member.__globals__.get("__name__")):
                        yield name, member
                elif follows and not name.startswith(("__", "_abc_")) and name not in changing:
                    yield name, member

    def _instance(self, value: Any) -> Iterable[Any]:
        """What pickling would keep of it."""
        kind = type(value)
        is_wrapper = kind.__module__.startswith(("numba", "functools"))
        if is_wrapper and (inner := getattr(value, "py_func", None) or getattr(value, "__wrapped__", None)):
            return (inner,)
        if isinstance(getattr(kind, "__wrapped__", None), property):  # it says what it stands for
            return (value.__wrapped__,)
        if isinstance(value, GENERATORS) or kind.__module__.startswith(("numba", "logging")):
            return (kind.__name__,)
        if kind.__module__.startswith("gymnasium.spaces"):
            return (repr(value),)
        if kind.__module__.startswith("tdlab.") and dataclasses.is_dataclass(value):  # not what it has cached
            return kind, *(getattr(value, field.name, None) for field in dataclasses.fields(value))
        try:
            reduced = value.__reduce_ex__(4)
        except Exception:  # an open file, a lock or a connection
            self.met_changing_state = True
            return (kind,)
        if isinstance(reduced, str):
            return (reduced,)
        return kind, *(list(part) if isinstance(part, Iterator) else part for part in reduced)

    def _follows(self, module: str | None) -> bool:
        """Whether the code of this module counts, and not just its name."""
        if self._compiled or not is_users(module):
            return is_users(module)
        file = getattr(sys.modules.get(module or ""), "__file__", None) or ""
        return f"{module}".split(".")[0] != "tdlab" and "-packages" not in file


class _Walker(_Digester):
    """Visits what a digest would, without reading arrays and bytecode."""

    def reached(self, value: Any) -> list[Any]:
        self.digest(value)
        return [part for part, _ in self._known.values()]

    def _parts(self, value: Any) -> Iterable[Any]:
        return () if isinstance(value, np.ndarray | CodeType) else super()._parts(value)


def _installed(module: str | None) -> tuple[str, Any]:
    """Upgrading tdlab, or a library that it rests on, does not make a user's problem another one."""
    package = f"{module}".split(".")[0]
    versioned = is_users(package) and package != "tdlab"
    return package, str(getattr(sys.modules.get(package), "__version__", "")) if versioned else ""


def _changed_attributes(kind: type) -> set[str]:
    """Those that its methods count with or record in, as in `Shop.made += 1` or `self.log.append(...)`."""
    names: set[str] = set()
    for member in vars(kind).values():
        steps = (
            [step for step, *_ in instructions(member.__code__)] if isinstance(member, FunctionType) else []
        )
        for before, step in itertools.pairwise(steps):
            if step.opname == "STORE_ATTR" and "FAST" not in before.opname:
                names.add(step.argval)
            elif before.opname == "LOAD_ATTR" and isinstance(step.argval, str) and step.argval in _RECORDING:
                names.add(before.argval)
    return names
