"""All use of Numba's compiler and its cache, so that the other files hold only maths.

`inline` marks a small function that allocates nothing and is inlined into its caller. `helper` marks one
that may allocate. `Kernel` is what Python calls; it releases the GIL. A kernel's cache entry is keyed on
its own file and on all that this file imports at its top, directly or not.
"""

import functools
import hashlib
import inspect
import re
import sys
import threading
import types
import warnings
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, Generic, ParamSpec, TypeVar

import llvmlite.binding as llvm
import numba
import numpy as np
from numba.core.caching import FunctionCache
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler
from numba.extending import register_jitable

from tdlab.jit.pointers import Pointer

P = ParamSpec("P")
R = TypeVar("R")
F = TypeVar("F", bound=Callable[..., Any])

JIT_DISABLED = bool(numba.config.DISABLE_JIT)
_IMPORT = re.compile(r"^from (\S+) import (\([^)]*\)|.*)", re.MULTILINE)


class _InlineLibrary(JITCodeLibrary):
    """Holds a function's code until a kernel inlines it.

    Numba would link each function with all that it calls, optimise that, and make machine code of it that
    never runs. Leaving all three to the kernel makes compiling several times shorter.
    """

    _shared_module: Any

    def _optimize_functions(self, module: Any) -> None:
        module.data_layout = self._codegen._data_layout
        passes = llvm.create_new_module_pass_manager()
        # More passes, before the kernel's constants are known, would hide those constants in whole structs.
        passes.add_sroa_pass()
        passes.add_simplify_cfg_pass()
        passes.add_instruction_combine_pass()
        passes.run(module, self._codegen._pass_builder())

    def finalize(self) -> None:
        self._own_module = self._final_module.clone()
        _set_linkage(self._final_module, "available_externally")
        self._finalize_final_module()

    def _verify_declare_only_symbols(self) -> None:
        pass

    def _get_module_for_linking(self) -> Any:
        if self._shared_module is None:
            self._ensure_finalized()
            libraries = [self]
            for library in libraries:
                if isinstance(library, _InlineLibrary):
                    libraries += [
                        one for one in dict.fromkeys(library._linking_libraries) if one not in libraries
                    ]
            module = self._own_module.clone()
            # The others hold their code only where it is called already, so they come last.
            for library in sorted(libraries[1:], key=lambda one: not isinstance(one, _InlineLibrary)):
                ours = isinstance(library, _InlineLibrary)
                module.link_in(
                    library._own_module if ours else library._get_module_for_linking(), preserve=True
                )
            self._shared_module = _set_linkage(module, "linkonce_odr")
        return self._shared_module


def _set_linkage(module: Any, linkage: str) -> Any:
    for function in module.functions:
        if not function.is_declaration:
            function.linkage = linkage
    return module


class _InlineCompiler(Compiler):
    def __init__(self, typing: Any, target: Any, library: Any, *rest: Any) -> None:
        super().__init__(typing, target, _InlineLibrary(target.codegen(), "inline"), *rest)


class _BareCompiler(Compiler):
    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self.state.flags.noalias = True


def _internals_are_as_expected() -> bool:
    overridden = "_optimize_functions", "_finalize_final_module", "_get_module_for_linking"
    parameters = list(inspect.signature(Compiler).parameters)[:3]
    return parameters == ["typingctx", "targetctx", "library"] and all(
        hasattr(JITCodeLibrary, name) for name in overridden
    )


# Numba's own pipeline gives the same numbers, but compiles three times as long and runs a sixth slower.
_TUNED = _internals_are_as_expected()
INLINE: dict[str, Any] = {
    "_nrt": False,  # without reference counting, passing arrays is free
    "forceinline": True,
    "no_cpython_wrapper": True,
    "no_cfunc_wrapper": True,
    "error_model": "numpy",
    "pipeline_class": _InlineCompiler if _TUNED else Compiler,
}
"""The options of a function that is inlined into its callers."""


def inline(function: F) -> F:
    """Let compiled code inline `function`."""
    register_jitable(**INLINE)(function)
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
        if JIT_DISABLED:
            return self.in_python
        key = _describe(arguments)
        if key not in self._compiled:
            with self._lock:
                if key not in self._compiled:
                    self._compiled[key] = self._compile(tuple(map(numba.typeof, arguments)))
        entry_point: Callable[P, R] = self._compiled[key].entry_point
        return entry_point

    def in_python(self, *arguments: P.args, **_: P.kwargs) -> R:
        """The same function, not compiled."""
        with np.errstate(over="ignore"):  # the generator's words wrap round
            return self._function(*arguments)  # type: ignore[call-arg]

    def _compile(self, signature: tuple[Any, ...]) -> Any:
        function = _renamed(self._function, signature)
        options: dict[str, Any] = {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}
        if self._bare:
            options |= {"_nrt": False, "pipeline_class": _BareCompiler if _TUNED else Compiler}
        dispatcher = numba.njit(**options)(function)
        cache_on_disk(dispatcher, function)
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", numba.NumbaWarning)  # code that reads a large array is not cached
            dispatcher.compile(signature)
        self._dispatchers.append(dispatcher)  # the machine code lives as long as this does
        return dispatcher.overloads[signature]


class _ForgivingCache(FunctionCache):
    """A file that is damaged, or cannot be written, costs a compilation and nothing more."""

    def load_overload(self, signature: Any, context: Any) -> Any:
        try:
            return super().load_overload(signature, context)
        except Exception:  # unpickling a damaged file can raise anything
            with suppress(OSError):
                self.flush()
            return None

    def save_overload(self, signature: Any, data: Any) -> None:
        with suppress(Exception):
            super().save_overload(signature, data)


def cache_on_disk(compiled: Any, function: Any) -> None:
    """Give a dispatcher or a C function of Numba's the cache, before it compiles."""
    with suppress(RuntimeError):  # no folder that could hold the cache is writable
        compiled._cache = _ForgivingCache(function)


def _describe(argument: Any) -> Any:
    """What decides an argument's type. Asking Numba takes longer than a small kernel runs."""
    if isinstance(argument, np.ndarray):
        flags = argument.flags
        return argument.dtype, argument.ndim, flags.c_contiguous, flags.f_contiguous, flags.writeable
    if isinstance(argument, tuple):
        return type(argument), *map(_describe, argument)
    if isinstance(argument, Pointer):
        return Pointer, argument.array.dtype
    return argument if isinstance(argument, type) else type(argument)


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
def source_digest(*modules: str, salt: str = "") -> str:
    """Changes with these modules, and with whatever they import from tdlab or from their own folders."""
    files = Path(__file__).parent, *(Path(sys.modules[name].__file__ or "") for name in modules)
    roots = tuple(str(file.parent) for file in files)
    found: dict[str, bytes] = {}
    waiting = list(modules)
    while waiting:
        name = waiting.pop()
        file = getattr(sys.modules.get(name), "__file__", None) or ""
        if name not in found and file.endswith(".py") and file.startswith(roots):
            found[name], imported = _digest_and_imports(file)
            waiting += imported
    return hashlib.sha256(b"".join([salt.encode(), *map(found.__getitem__, sorted(found))])).hexdigest()[:16]


@functools.cache
def _digest_and_imports(file: str) -> tuple[bytes, list[str]]:
    source = Path(file).read_bytes()
    imported = []
    for origin, names in _IMPORT.findall(source.decode()):
        imported += [origin, *(f"{origin}.{name}" for name in re.findall(r"\w+", names))]
    return hashlib.sha256(source).digest(), imported
