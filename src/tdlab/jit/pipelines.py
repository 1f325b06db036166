"""Shortcuts through Numba's compiler. Its own pipeline gives the same numbers, several times later."""

import inspect
from collections.abc import Mapping
from contextlib import suppress
from typing import Any, ClassVar

import llvmlite.binding as llvm
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler

from tdlab.jit.constants import define_constants
from tdlab.jit.disk_cache import ForgivingCache, package_digest, renamed

METHOD_PREFIX, OWN_METHOD_PREFIX = "Method_", "Method_own_"
"""How the names of the types of methods begin."""


def _internals_are_as_expected() -> bool:
    overridden = (
        "_optimize_functions",
        "_optimize_final_module",
        "_finalize_final_module",
        "_get_module_for_linking",
    )
    parameters = list(inspect.signature(Compiler).parameters)[:3]
    return parameters == ["typingctx", "targetctx", "library"] and all(
        hasattr(JITCodeLibrary, name) for name in overridden
    )


TUNED = _internals_are_as_expected()
"""Whether these shortcuts can be taken."""


class _KernelLibrary(JITCodeLibrary):
    constants: Mapping[str, int] = {}

    def _optimize_final_module(self) -> None:
        define_constants(self._final_module, self.constants)
        passes = llvm.create_new_module_pass_manager()
        passes.add_sccp_pass()
        passes.add_simplify_cfg_pass()
        passes.add_global_dead_code_eliminate_pass()
        passes.run(self._final_module, self._codegen._pass_builder())
        super()._optimize_final_module()
        if self.constants.get("prefers"):  # four actions' roots and divisions can then be done at once
            passes, builder = self._codegen._module_pass_manager(slp_vectorize=True)
            passes.run(self._final_module, builder)

    def _optimize_functions(self, module: Any) -> None:
        module.data_layout = self._codegen._data_layout
        passes = llvm.create_new_module_pass_manager()
        # More passes, before the kernel's constants are known, would hide those constants in whole structs.
        passes.add_sroa_pass()
        passes.add_simplify_cfg_pass()
        passes.add_instruction_combine_pass()
        passes.run(module, self._codegen._pass_builder())


class _InlineLibrary(_KernelLibrary):
    """Holds a function's code until a kernel inlines it.

    Numba would link each function with all that it calls, optimise that, and make machine code of it that
    never runs. Leaving all three to the kernel makes compiling several times shorter.
    """

    _shared_module: Any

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


class KernelCompiler(Compiler):
    library_class = _KernelLibrary
    constants: Mapping[str, int] = {}

    def __init__(self, typing: Any, target: Any, library: Any, *rest: Any) -> None:
        super().__init__(typing, target, self.library_class(target.codegen(), "kernel"), *rest)
        self.state.library.enable_object_caching()
        self.state.library.constants = self.constants


class BareCompiler(KernelCompiler):
    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self.state.flags.noalias = True


class InlineCompiler(KernelCompiler):
    """It keeps two kinds of function on disk, before they are specialised.

    One is a built-in method's whole loop, which then serves any other problem. The other is whatever a
    method's loop calls that does not depend on the method, which then serves any other method.
    """

    library_class = _InlineLibrary
    _callers: ClassVar[list[bool]] = []
    """For each function being compiled, whether it depends on a method. Numba compiles under one lock."""

    def compile_extra(self, function: Any) -> Any:
        arguments, callers = tuple(self.state.args), self._callers
        named = repr(arguments)
        of_method = METHOD_PREFIX in named
        if of_method:
            kept = not callers and OWN_METHOD_PREFIX not in named
        else:
            kept = callers[-1:] == [True] and f"{function.__module__}".startswith("tdlab.kernels.")
        cache = None
        with suppress(RuntimeError):  # no folder that could hold the cache is writable
            cache = ForgivingCache(renamed(function, package_digest(), arguments)) if kept else None
        if cache and (compiled := cache.load_overload(arguments, self.state.targetctx)):
            self.state.targetctx.insert_user_function(
                compiled.entry_point, compiled.fndesc, [compiled.library]
            )
            return compiled
        callers.append(of_method)
        try:
            compiled = super().compile_extra(function)
        finally:
            callers.pop()
        if cache:
            cache.save_overload(arguments, compiled)
        return compiled
