"""Copying users' functions with all that they refer to, so that later changes do not reach the copies."""

import inspect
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

from tdlab.jit.bytecode import instructions, is_users, outer_values, references
from tdlab.jit.user_checks import jitted
from tdlab.jit.user_constants import Constant
from tdlab.jit.user_errors import Wording, compile_failure, place
from tdlab.jit.user_randomness import refuse_if_random

_REMEDIES = {
    "IMPORT_NAME": "imports inside a function; import at the top of the file",
    "PUSH_EXC_INFO": "handles exceptions; test with `if` instead",
}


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
            failure = compile_failure(error, self.files, function.py_func.__code__)
            raise self._wording.refusal(f"{function.__name__} cannot be compiled, at {failure}") from error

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
        refuse_if_random(value, attributes, where, self._wording)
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


def as_function(value: Any) -> Any:
    """A bound method or a `functools.partial` as a plain function. Anything else is returned as it is."""
    if isinstance(value, MethodType):
        inner, first, named = value.__func__, (value.__self__,), {}
    elif isinstance(value, partial):
        inner, first, named = as_function(value.func), value.args, value.keywords
    else:
        return getattr(value, "py_func", value)  # already given to Numba, perhaps without checks
    if not isinstance(inner, FunctionType):
        return value
    rest = [part for name, part in inspect.signature(value).parameters.items() if name not in named]
    rest.sort(key=lambda part: part.default is not part.empty)
    scope = {"__name__": inner.__module__, "_inner": inner}
    scope |= {f"_{key}": item for key, item in (*enumerate(first), *named.items())}
    passed = [f"_{number}" for number in range(len(first))] + [f"{name}=_{name}" for name in named]
    passed += [f"{part.name}={part.name}" for part in rest]
    source = f"lambda {', '.join(part.name for part in rest)}: _inner({', '.join(passed)})"
    code = inner.__code__
    function = eval(compile("\n" * (code.co_firstlineno - 1) + source, code.co_filename, "eval"), scope)
    function.__name__ = inner.__name__
    function.__defaults__ = tuple(part.default for part in rest if part.default is not part.empty)
    return function


def _is_users_object(value: Any) -> bool:
    """An object that Numba does not know, such as a dataclass of parameters."""
    if callable(value) or not (type(value) is SimpleNamespace or is_users(type(value).__module__)):
        return False
    try:
        numba.typeof(value)
    except ValueError:
        return True
    return False
