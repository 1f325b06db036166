"""Users' functions: copying them with all that they refer to, and compiling the copies."""

import inspect
import random
import warnings
from collections.abc import Callable
from contextlib import suppress
from copy import deepcopy
from enum import Enum
from functools import partial
from types import CellType, FunctionType, MethodType, ModuleType, SimpleNamespace
from typing import Any

import numba
import numpy as np
from numba.core.compiler import Compiler

from tdlab.errors import call
from tdlab.jit import user_builtins  # noqa: F401
from tdlab.jit.bytecode import instructions, is_users, outer_values, references
from tdlab.jit.user_checks import CheckedCompiler
from tdlab.jit.user_constants import Constant, as_function
from tdlab.jit.user_digest import digest
from tdlab.jit.user_errors import Wording, compile_failure, place
from tdlab.support.labels import as_text

_REMEDIES = {
    "IMPORT_NAME": "imports inside a function; import at the top of the file",
    "PUSH_EXC_INFO": "handles exceptions; test with `if` instead",
}
_GENERATORS = (random.Random, np.random.RandomState, np.random.Generator)


class Copier:
    """Copies functions together with the helpers they call and the values they read, as those are now.

    `finish` is applied to each copy: give `jitted` to compile them.
    """

    def __init__(self, finish: Callable[[Any], Any] | None = None, wording: Wording | None = None) -> None:
        self._finish = finish or (lambda function: function)
        self._compiles = finish is not None
        self._wording = wording or Wording()
        self._copies: dict[Any, Any] = {}
        self.files: set[str] = set()

    def __call__(self, function: Any) -> Any:
        if function not in self._copies:
            self._copies[function] = None
            self._copies[function] = self._finish(self._copy(function))
        if self._copies[function] is None:
            where = place(function.__code__)
            raise self._wording.refusal(f"{function.__name__} calls itself, at {where}; use a loop")
        return self._copies[function]

    def result_type(self, function: Any, *arguments: Any, **keywords: Any) -> Any:
        """Compile a jitted copy for arguments of these Numba types, and return the type of its result."""
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore", numba.NumbaWarning)
                resolve = function.typingctx.resolve_function_type
                return resolve(numba.typeof(function), arguments, keywords).return_type
        except Exception as error:  # Numba's errors share no base class
            fault = compile_failure(error, self.files, function.py_func.__code__)
            raise self._wording.refusal(f"{function.__name__} cannot be compiled, at {fault}") from error

    def _copy(self, function: Any) -> FunctionType:
        code, outer = function.__code__, outer_values(function)
        self.files.add(code.co_filename)
        self._check_instructions(code)
        used: dict[str, Any] = {}
        for (name, *attributes), line in references(code):
            if name in outer:
                used[name] = self._frozen(outer[name], attributes, place(code, line), used.get(name))
            elif name not in function.__builtins__:
                raise self._wording.refusal(f"{place(code, line)} uses {name}, which is not defined yet")
        closure = tuple(CellType(used.pop(name, None)) for name in code.co_freevars)
        scope = used | {"__name__": function.__module__ or "user", "__builtins__": function.__builtins__}
        # Numba mistakes keyword-only parameters, so they become ordinary ones.
        count = code.co_argcount + code.co_kwonlyargcount
        named = map((function.__kwdefaults__ or {}).get, code.co_varnames[code.co_argcount : count])
        defaults = self._frozen((*(function.__defaults__ or ()), *named), [], place(code))
        code = code.replace(co_argcount=count, co_kwonlyargcount=0)
        return FunctionType(code, scope, function.__name__, defaults, closure)

    def _check_instructions(self, code: Any) -> None:
        for instruction, line, outer in instructions(code):
            remedy = _REMEDIES.get(instruction.opname)
            if outer and "LOAD" not in instruction.opname:
                remedy = "changes a global variable; keep what changes in the state"
            if remedy:
                raise self._wording.refusal(f"{place(code, line)} {remedy}")

    def _frozen(self, value: Any, attributes: list[str], where: str, earlier: Any = None) -> Any:
        """What stands for `value` in a copy that reads `value.attributes` of it."""
        _refuse_if_random(value, attributes, where, self._wording)
        value = as_function(value)
        if isinstance(value, FunctionType) and is_users(value.__module__):
            return self(value)
        is_module = isinstance(value, ModuleType) and is_users(value.__name__)
        is_class = isinstance(value, type) and is_users(value.__module__) and not issubclass(value, Enum)
        if attributes and (is_module or is_class):
            stub = earlier or ModuleType(f"{value.__name__.split()[0]} (copied)")
            name, *rest = attributes
            if hasattr(value, name):
                setattr(
                    stub, name, self._frozen(getattr(value, name), rest, where, getattr(stub, name, None))
                )
            return stub
        return self._frozen_data(value, where)

    def _frozen_data(self, value: Any, where: str) -> Any:
        if isinstance(value, list | tuple):
            return getattr(value, "_make", tuple)(self._frozen(item, [], where) for item in value)
        if isinstance(value, np.ndarray):
            array = value.copy()
            array.flags.writeable = False
            return array
        if type(value) is dict:
            items = {key: self._frozen(item, [], where) for key, item in value.items()}
            return Constant(items) if self._compiles else items
        if not _is_users_object(value):
            return value
        with suppress(Exception):  # it holds a file or a lock
            value = deepcopy(value)
        return Constant(value, partial(self._attribute, value, where)) if self._compiles else value

    def _attribute(self, value: Any, where: str, name: str) -> Any:
        if isinstance(member := getattr(type(value), name, None), property):
            # If it compiles, it neither draws nor changes anything, and so is a constant.
            trial = Copier(jitted, self._wording)
            trial.result_type(trial(as_function(MethodType(member.fget, value))))  # type: ignore[arg-type]
        return self._frozen(getattr(value, name), [], f"{name}, read through {where},")


def jitted(function: Any, **options: Any) -> Any:
    """A copy made by `Copier`, for compiled code to call. It does what Python does, or stops and says where.

    It stops with a `CompiledCodeError`. `options` go to `numba.njit`.
    """
    # Cached machine code is linked by name, so two versions of a function must not share one.
    function.__qualname__ = f"{function.__name__}_{digest(function, compiled=True)}"
    return numba.njit(**checked_options(**options))(function)


def checked_options(pipeline_class: type = Compiler, **options: Any) -> dict[str, Any]:
    bases = (CheckedCompiler,) if pipeline_class is Compiler else (CheckedCompiler, pipeline_class)
    options = {"no_cpython_wrapper": True, "no_cfunc_wrapper": True} | options
    return options | {
        "boundscheck": True,
        "error_model": "python",
        "pipeline_class": type("Checked", bases, {}),
    }


def takes_rng(function: Any) -> bool:
    return "rng" in inspect.signature(function).parameters


def call_in_python(what: str, function: Any, rng: Any, *arguments: Any) -> Any:
    with np.errstate(all="ignore", divide="raise"):
        return call(what, lambda: function(*arguments, **{"rng": rng} if takes_rng(function) else {}))


def shown(value: Any) -> str:
    text = as_text(value)
    return text if len(text) <= 200 else f"{text[:200]} ..."


def _is_users_object(value: Any) -> bool:
    """An object that Numba does not know, such as a dataclass of parameters."""
    if callable(value) or not (type(value) is SimpleNamespace or is_users(type(value).__module__)):
        return False
    try:
        numba.typeof(value)
    except ValueError:
        return True
    return False


def refuse_other_generators(function: Any, wording: Wording, seen: tuple[Any, ...] = ()) -> None:
    """For code that runs as it is. `Copier` does the same for code that it copies."""
    outer = outer_values(function)
    for (name, *attributes), line in references(function.__code__):
        value = outer.get(name)
        _refuse_if_random(value, attributes, place(function.__code__, line), wording)
        if isinstance(value, FunctionType) and is_users(value.__module__) and value not in seen:
            refuse_other_generators(value, wording, (*seen, value))


def _refuse_if_random(value: Any, attributes: list[str], where: str, wording: Wording) -> None:
    if _is_random(value, attributes):
        raise wording.refusal(
            f"{where} draws random numbers that no seed of tdlab's controls; {wording.randomness}"
        )


def _is_random(value: Any, attributes: list[str]) -> bool:
    for attribute in [*attributes, ""]:
        module = value.__name__ if isinstance(value, ModuleType) else getattr(value, "__module__", None)
        if f"{module}.".startswith(("random.", "numpy.random.", "secrets.")) or isinstance(
            getattr(value, "__self__", value), _GENERATORS
        ):
            return True
        value = getattr(value, attribute, None) if isinstance(value, ModuleType) else None
    return False
