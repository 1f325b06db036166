"""Users' functions: finding what they refer to, compiling them, and saying where that fails."""

import dis
import inspect
import linecache
import random
import re
import sys
import warnings
from collections.abc import Callable, Iterator
from pathlib import Path
from types import CellType, CodeType, FunctionType, ModuleType
from typing import Any

import numba
import numpy as np

from tdlab.errors import InputError, call
from tdlab.support.labels import as_text

LIVE_ROUTE = (
    "A simulator is plain numeric Python: numbers, tuples, NumPy arrays and math. Any other code runs live "
    "as a Gymnasium environment: give that to tdlab.load or tdlab.train instead."
)
_PREAMBLE = "Failed in|Resolution failure"
_REMEDIES = {
    "STORE_GLOBAL": "changes a global variable; keep what changes in the state",
    "IMPORT_NAME": "imports inside a function; import at the top of the file",
}
_GENERATORS = (random.Random, np.random.RandomState, np.random.Generator)


class Copier:
    """Copies functions together with the helpers they call and the values they read, as those are now."""

    def __init__(self, finish: Callable[[Any], Any] = lambda function: function) -> None:
        self._finish = finish
        self._copies: dict[Any, Any] = {}
        self.files: set[str] = set()

    def __call__(self, function: Any) -> Any:
        if function not in self._copies:
            self._copies[function] = None
            self._copies[function] = self._finish(self._copy(function))
        if self._copies[function] is None:
            raise InputError(
                f"{function.__name__} calls itself, at {place(function.__code__)}; use a loop. {LIVE_ROUTE}"
            )
        return self._copies[function]

    def _copy(self, function: Any) -> FunctionType:
        code = function.__code__
        self.files.add(code.co_filename)
        cells = dict(zip(code.co_freevars, function.__closure__ or (), strict=True))
        outer = function.__globals__ | {name: cell.cell_contents for name, cell in cells.items()}
        used: dict[str, Any] = {}
        for path, where in _references(code, code.co_freevars):
            if path[0] in outer:
                used[path[0]] = self._frozen(outer[path[0]], path[1:], where, used.get(path[0]))
            elif path[0] not in function.__builtins__:
                raise InputError(f"{where} uses {path[0]}; define it before the Simulator is made.")
        closure = tuple(CellType(used.get(name)) for name in cells)
        scope = {name: value for name, value in used.items() if name not in cells}
        scope["__name__"] = function.__module__ or "simulator"
        # Numba mistakes keyword-only parameters, so they become ordinary ones.
        count = code.co_argcount + code.co_kwonlyargcount
        defaults = [
            (function.__kwdefaults__ or {}).get(name) for name in code.co_varnames[code.co_argcount : count]
        ]
        code = code.replace(co_argcount=count, co_kwonlyargcount=0)
        return FunctionType(
            code, scope, function.__name__, (*(function.__defaults__ or ()), *defaults), closure
        )

    def _frozen(self, value: Any, attributes: list[str], where: str, earlier: Any = None) -> Any:
        """What stands for `value` in a copy that reads `value.attributes` of it."""
        _refuse_other_randomness(value, attributes, where)
        value = getattr(value, "py_func", value)  # already given to Numba, perhaps without checks
        if isinstance(value, FunctionType) and _is_users(value.__module__):
            return self(value)
        if isinstance(value, ModuleType) and _is_users(value.__name__) and attributes:
            stand_in = earlier or ModuleType(f"{value.__name__.split()[0]} (copied)")
            name, *rest = attributes
            if hasattr(value, name):
                part = self._frozen(getattr(value, name), rest, where, getattr(stand_in, name, None))
                setattr(stand_in, name, part)
            return stand_in
        if type(value) in (list, tuple):
            return tuple(self._frozen(item, [], where) for item in value)
        return value.copy() if isinstance(value, np.ndarray) else value


def place(code: CodeType, line: int | None = None) -> str:
    return _place(code.co_filename, line or code.co_firstlineno)


def takes_rng(function: Any) -> bool:
    return "rng" in inspect.signature(function).parameters


def call_in_python(what: str, function: Any, rng: Any, *arguments: Any) -> Any:
    with np.errstate(all="ignore", divide="raise"):
        return call(what, lambda: function(*arguments, **{"rng": rng} if takes_rng(function) else {}))


def shown(value: Any) -> str:
    text = as_text(value)
    return text if len(text) <= 200 else f"{text[:200]} ..."


def compile_call(function: Any, arguments: tuple[Any, ...], rng: Any, files: set[str]) -> Any:
    """Compile a jitted `function` for arguments of these Numba types, and return the type of its result."""
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", numba.NumbaWarning)
            keywords = {"rng": rng} if takes_rng(function.py_func) else {}
            context = function.typingctx
            return context.resolve_function_type(numba.typeof(function), arguments, keywords).return_type
    except Exception as error:  # Numba's errors share no base class
        text = re.sub(r"\x1b\[[\d;]*m", "", str(error))
        named = re.findall(r'File "([^"]+)", line (\d+)|at (\S.*?) \((\d+)\)|Raised from (.+):(\d+)', text)
        places = [
            _place(file, int(line))
            for path, line in (filter(None, groups) for groups in named)
            for file in files
            if Path(file).name == Path(path).name
        ]
        where = places[0] if places else place(function.py_func.__code__)
        raise InputError(
            f"{function.__name__} cannot be compiled, at {where}: {_reason(text)}. {LIVE_ROUTE}"
        ) from error


def jitted(function: Any) -> Any:
    """Checked as Python would be: a bad index or a division by zero raises."""
    return numba.njit(boundscheck=True, no_cpython_wrapper=True, no_cfunc_wrapper=True)(function)


def _place(file: str, line: int) -> str:
    source = linecache.getline(file, line).strip()
    return f"{Path(file).name}, line {line}" + (f" (`{source}`)" if source else "")


def _reason(text: str) -> str:
    lines = [
        line.strip(" >") for line in text.splitlines() if line.strip() and not re.search(_PREAMBLE, line)
    ]
    if lines[0].startswith("No implementation of function") and len(lines) > 1:
        return f"there is no compiled form of {lines[1]}"
    return lines[0].split(" Raised from")[0].rstrip(".")


def _is_users(module: str | None) -> bool:
    """Numba knows the functions of NumPy and the standard library by identity."""
    return (module or "").split(".")[0] not in {"numpy", "numba", *sys.stdlib_module_names} - {"code", "test"}


def _refuse_other_randomness(value: Any, attributes: list[str], where: str) -> None:
    for attribute in [*attributes, ""]:
        module = value.__name__ if isinstance(value, ModuleType) else getattr(value, "__module__", None)
        if f"{module}.".startswith(("random.", "numpy.random.", "secrets.")) or isinstance(
            getattr(value, "__self__", value), _GENERATORS
        ):
            raise InputError(
                f"{where} draws random numbers that no seed of tdlab's controls; add a parameter named rng "
                "and use rng.random(), rng.uniform(low, high), rng.normal(loc, scale) or "
                "rng.integers(low, high)."
            )
        value = getattr(value, attribute, None) if isinstance(value, ModuleType) else None


def _references(code: CodeType, free: tuple[str, ...]) -> Iterator[tuple[list[str], str]]:
    """Each dotted name that `code` reads from outside itself, with its place."""
    path: list[str] = []
    where = ""
    for instruction in dis.get_instructions(code):
        line = instruction.positions.lineno if instruction.positions else None
        if instruction.opname in _REMEDIES:
            raise InputError(f"{place(code, line)} {_REMEDIES[instruction.opname]}. {LIVE_ROUTE}")
        if path and instruction.opname in ("LOAD_ATTR", "LOAD_METHOD"):
            path.append(instruction.argval)
        elif instruction.opname != "EXTENDED_ARG":
            if path:
                yield path, where
            outside = instruction.opname == "LOAD_GLOBAL" or (
                instruction.opname == "LOAD_DEREF" and instruction.argval in free
            )
            path = [instruction.argval] if outside else []
            where = place(code, line) if outside else ""
    for inner in code.co_consts:
        if isinstance(inner, CodeType):
            yield from _references(inner, tuple(name for name in inner.co_freevars if name in free))
