"""All use of Numba's compiler and its cache, so that the other files hold only maths.

`inline` marks a small function that allocates nothing and is inlined into its caller. `helper` marks one
that may allocate. `Kernel` is what Python calls; it releases the GIL. A kernel's cache entry is keyed on
its own file and on all that this file imports at its top, directly or not.
"""

import functools
import hashlib
import re
import sys
import threading
import types
from collections.abc import Callable
from pathlib import Path
from typing import Any, Generic, ParamSpec, TypeVar

import numba
import numpy as np
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler
from numba.extending import register_jitable

from tdlab.jit.pointers import Pointer

P = ParamSpec("P")
R = TypeVar("R")
F = TypeVar("F", bound=Callable[..., Any])

_IMPORT = re.compile(r"^from (\S+) import (\([^)]*\)|.*)", re.MULTILINE)


class _PieceLibrary(JITCodeLibrary):
    """Holds a piece's code until a kernel inlines it.

    Numba would optimise each piece, with all that it calls, and make machine code of it that never runs.
    Leaving both to the kernel makes a first start several times shorter.
    """

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._shared_module = self._final_module.clone()
        for module, linkage in (
            (self._shared_module, "linkonce_odr"),
            (self._final_module, "available_externally"),
        ):
            for function in module.functions:
                if not function.is_declaration:
                    function.linkage = linkage
        super()._finalize_final_module()


class _PieceCompiler(Compiler):
    def __init__(self, typing: Any, target: Any, library: Any, *rest: Any) -> None:
        super().__init__(typing, target, _PieceLibrary(target.codegen(), "piece"), *rest)


class _BareCompiler(Compiler):
    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self.state.flags.noalias = True


def inline(function: F) -> F:
    """Let compiled code inline `function`. Without reference counting, passing arrays is free."""
    register_jitable(_nrt=False, forceinline=True, error_model="numpy", pipeline_class=_PieceCompiler)(
        function
    )
    return function


def helper(function: F) -> F:
    """Let compiled code call `function`, which may allocate arrays."""
    register_jitable(error_model="numpy")(function)
    return function


class Kernel(Generic[P, R]):
    """A function compiled on first use for the types of its arguments, and cached on disk.

    Values that the function closes over are constants to the compiler, which is how one source gives
    a specialised loop for each kind of agent. A `bare` kernel allocates nothing and its arguments share no
    memory, so that a write to one does not force it to read the others again.
    """

    def __init__(self, function: Callable[P, R], bare: bool = False) -> None:
        self._function = function
        self._bare = bare
        self._compiled: dict[Any, Any] = {}
        self._dispatchers: list[Any] = []
        self._lock = threading.Lock()

    def __call__(self, *arguments: P.args, **_: P.kwargs) -> R:
        try:
            return self.bind(*arguments)(*arguments)  # type: ignore[call-arg]
        except SystemError as error:
            # This is how Ctrl-C comes out of a kernel that was handing back an array.
            if isinstance(error.__cause__, KeyboardInterrupt):
                raise error.__cause__ from None
            raise

    def bind(self, *arguments: Any) -> Callable[P, R]:
        """The machine code for arguments of exactly these types. Calling it checks nothing."""
        key = _describe(arguments)
        if key not in self._compiled:
            with self._lock:
                if key not in self._compiled:
                    self._compiled[key] = self._compile(tuple(map(numba.typeof, arguments)))
        entry_point: Callable[P, R] = self._compiled[key].entry_point
        return entry_point

    def _compile(self, signature: tuple[Any, ...]) -> Any:
        function = _renamed(self._function, signature)
        options: dict[str, Any] = {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}
        if self._bare:
            options |= {"_nrt": False, "pipeline_class": _BareCompiler}
        try:
            dispatcher = numba.njit(cache=True, **options)(function)
        except RuntimeError:  # no folder that could hold the cache is writable
            dispatcher = numba.njit(**options)(function)
        try:
            dispatcher.compile(signature)
        except OSError:  # the cache could not be written, as on a full disk; the code is in memory
            dispatcher.compile(signature)
        self._dispatchers.append(dispatcher)  # the machine code lives as long as this does
        return dispatcher.overloads[signature]


def _describe(argument: Any) -> Any:
    """What decides an argument's type. Asking Numba takes longer than a small kernel runs."""
    if isinstance(argument, np.ndarray):
        flags = argument.flags
        return argument.dtype, argument.ndim, flags.c_contiguous, flags.f_contiguous, flags.writeable
    if isinstance(argument, tuple):
        return type(argument), *map(_describe, argument)
    return (Pointer, argument.array.dtype) if isinstance(argument, Pointer) else type(argument)


def _renamed(function: Any, signature: tuple[Any, ...]) -> Any:
    """A copy whose name, and so whose cache file, is its own.

    Numba's cache watches only the entry point's file, and two processes that store different signatures
    under one name can swap them. A digest of the sources, the constants and the types cures both.
    """
    constants = [cell.cell_contents for cell in function.__closure__ or ()]
    sources = source_digest(function.__module__)
    digest = hashlib.sha256(repr((sources, constants, signature)).encode()).hexdigest()[:16]
    copy = types.FunctionType(function.__code__, function.__globals__, closure=function.__closure__)
    copy.__qualname__ = f"{function.__name__}_{digest}"
    return copy


@functools.cache
def source_digest(*modules: str) -> str:
    """Changes with these modules, and with whatever they import from tdlab or from their own folders."""
    roots = {Path(__file__).parents[1], *(Path(sys.modules[name].__file__ or "").parent for name in modules)}
    sources: dict[str, bytes] = {}
    waiting = list(modules)
    while waiting:
        name = waiting.pop()
        path = Path(getattr(sys.modules.get(name), "__file__", None) or "")
        if name in sources or path.suffix != ".py" or roots.isdisjoint(path.parents):
            continue
        sources[name] = path.read_bytes()
        for origin, names in _IMPORT.findall(sources[name].decode()):
            waiting += [origin, *(f"{origin}.{part}" for part in re.findall(r"\w+", names))]
    return hashlib.sha256(b"".join(sources[name] for name in sorted(sources))).hexdigest()[:16]
