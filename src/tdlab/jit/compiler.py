"""The three ways to mark a function for compiling.

`inline` marks a small function that allocates nothing and is inlined into its caller. `helper` marks one
that may allocate. `Kernel` is what Python calls; it releases the GIL.
"""

import gc
import threading
import warnings
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from typing import Any, Generic, ParamSpec, TypeVar

import numba
import numpy as np
from numba.extending import register_jitable

from tdlab.jit.disk_cache import cache_for, renamed, source_digest
from tdlab.jit.pipelines import InlineCompiler, KernelCompiler
from tdlab.jit.pointers import Boxed, Pointer

P = ParamSpec("P")
R = TypeVar("R")
F = TypeVar("F", bound=Callable[..., Any])

JIT_DISABLED = bool(numba.config.DISABLE_JIT)


INLINE: dict[str, Any] = {
    "_nrt": False,  # without reference counting, passing arrays is free
    "forceinline": True,
    "no_cpython_wrapper": True,
    "no_cfunc_wrapper": True,
    "error_model": "numpy",
    "pipeline_class": InlineCompiler,
}
"""The options of a function that is inlined into its callers."""
ALLOCATING = INLINE | {"_nrt": True}
"""The same for one that makes or returns an array."""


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
    a specialised loop for each kind of agent.

    Args:
        bare: It allocates nothing and its arguments share no memory, so that a write to one does not force
            it to read the others again.
        constants: The values that fields which are `known_early` are promised to have.
        vectorise: Also look for like operations outside loops that can be done at once.
    """

    def __init__(
        self,
        function: Callable[P, R],
        *,
        bare: bool = False,
        constants: Mapping[str, int] | None = None,
        vectorise: bool = False,
    ) -> None:
        self._function = function
        self._options: dict[str, Any] = {"bare": bare, "constants": constants or {}, "vectorise": vectorise}
        self._compiled: dict[Any, Any] = {}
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
        function = renamed(self._function, source_digest(self._function.__module__), signature, self._options)
        dispatcher = numba.njit(
            function,
            nogil=True,
            error_model="numpy",
            no_cfunc_wrapper=True,
            _nrt=not self._options["bare"],
            pipeline_class=partial(KernelCompiler, **self._options),
        )
        dispatcher._cache = cache_for(function)
        with warnings.catch_warnings(), _no_garbage_collection():
            warnings.simplefilter("ignore", numba.NumbaWarning)  # code that reads a large array is not cached
            dispatcher.compile(signature)
        return dispatcher.overloads[signature]  # it keeps alive all that the machine code refers to


@contextmanager
def _no_garbage_collection() -> Iterator[None]:
    """The compiler makes many objects that stay alive, and looking through them takes a fifth of its time."""
    enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if enabled:
            gc.enable()


def _describe(argument: Any) -> Any:
    """What decides an argument's type. Asking Numba takes longer than a small kernel runs."""
    if isinstance(argument, np.ndarray):
        flags = argument.flags
        return argument.dtype, argument.ndim, flags.c_contiguous, flags.f_contiguous, flags.writeable
    if isinstance(argument, tuple):
        return type(argument), *map(_describe, argument)
    if isinstance(argument, Pointer):
        return Pointer, _describe(argument.value) if isinstance(argument, Boxed) else argument.array.dtype
    return argument if isinstance(argument, type) else type(argument)
