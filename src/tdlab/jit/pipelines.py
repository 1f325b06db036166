"""What stands in for Numba's compiler. Its own gives the same numbers, and takes several times as long."""

from collections.abc import Mapping
from typing import Any

from numba.core.compiler import Compiler

from tdlab.jit.disk_cache import cache_for, loop_digest, renamed
from tdlab.jit.linking import InlineLibrary, KernelLibrary
from tdlab.jit.passes import shorten

METHOD_PREFIX, OWN_METHOD_PREFIX = "Method_", "Method_own_"
"""How the names begin of the types of all methods, and of those with users' code in them."""

_compiled: dict[Any, Any] = {}


class KernelCompiler(Compiler):
    def __init__(self, *arguments: Any, bare: bool, constants: Mapping[str, int], vectorise: bool) -> None:
        super().__init__(*arguments)
        self.state.flags.noalias = bare
        self.state.library = KernelLibrary(self.state.targetctx.codegen(), constants, vectorise)

    def define_pipelines(self) -> Any:
        [pipeline] = super().define_pipelines()
        shorten(pipeline, self.state)
        return [pipeline]


class InlineCompiler(Compiler):
    """Functions that may allocate, which include all of users', get Numba's own passes and are not kept."""

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self.state.library = InlineLibrary(self.state.targetctx.codegen())

    def define_pipelines(self) -> Any:
        [pipeline] = super().define_pipelines()
        if not self.state.flags.nrt:
            shorten(pipeline, self.state)
        return [pipeline]

    def compile_extra(self, function: Any) -> Any:
        """Numba would compile a function again for each set of options that its callers have."""
        if self.state.flags.nrt:
            return super().compile_extra(function)
        key = function, tuple(self.state.args), self.state.flags
        if key not in _compiled:
            _compiled[key] = self._load_or_compile(function)
        result = _compiled[key]
        self.state.targetctx.insert_user_function(result.entry_point, result.fndesc, [result.library])
        return result._replace(metadata=None)  # Numba refuses to record a second compilation's times there

    def _load_or_compile(self, function: Any) -> Any:
        if not self._worth_keeping(function):
            return super().compile_extra(function)
        signature = tuple(self.state.args)
        cache = cache_for(renamed(function, loop_digest(), signature))
        if (result := cache.load_overload(signature, self.state.targetctx)) is None:
            result = super().compile_extra(function)
            cache.save_overload(signature, result)
        return result

    def _worth_keeping(self, function: Any) -> bool:
        """The parts of the learning loop go to disk before they are specialised, to serve other loops.

        One that takes no method serves any method. A built-in method's whole loop serves any problem.
        """
        types, whole_loop = repr(self.state.args), len(self.state.typingctx.callstack) == 1
        serves_others = METHOD_PREFIX not in types or (whole_loop and OWN_METHOD_PREFIX not in types)
        return serves_others and f"{function.__module__}".startswith("tdlab.kernels.")
