"""From LLVM's code to machine code, once for each kernel.

Numba keeps each function in a *library*. It would link each with all that it calls, optimise that, and make
machine code of it that never runs. Here all three are left to the kernel.
"""

from collections.abc import Mapping
from typing import Any

import llvmlite.binding as llvm
from numba.core.codegen import JITCodeLibrary

from tdlab.jit.constants import define_constants

_ENVIRONMENT = "_ZN08NumbaEnv"
"""How the name begins of the variable through which a function reaches Python's objects."""


class _Library(JITCodeLibrary):
    def __init__(self, codegen: Any) -> None:
        super().__init__(codegen, "tdlab")
        self.enable_object_caching()

    def _optimize_functions(self, module: Any) -> None:
        module.data_layout = self._codegen._data_layout
        passes = llvm.create_new_module_pass_manager()
        # More passes, before the kernel's constants are known, would hide those constants in whole structs.
        passes.add_sroa_pass()
        passes.add_simplify_cfg_pass()
        passes.add_instruction_combine_pass()
        passes.run(module, self._codegen._pass_builder())


class KernelLibrary(_Library):
    def __init__(self, codegen: Any, constants: Mapping[str, int], vectorise: bool) -> None:
        super().__init__(codegen)
        self._constants, self._vectorise = constants, vectorise

    def _optimize_final_module(self) -> None:
        # Drop the code that the constants rule out, before inlining copies it.
        define_constants(self._final_module, self._constants)
        passes = llvm.create_new_module_pass_manager()
        passes.add_sccp_pass()
        passes.add_simplify_cfg_pass()
        passes.add_global_dead_code_eliminate_pass()
        passes.run(self._final_module, self._codegen._pass_builder())
        super()._optimize_final_module()
        if self._vectorise:
            passes, builder = self._codegen._module_pass_manager(slp_vectorize=True)
            passes.run(self._final_module, builder)


class InlineLibrary(_Library):
    """Holds a function's code until a kernel inlines it."""

    _final_module: Any
    _shared_module: Any

    def add_ir_module(self, module: Any) -> None:
        self._environments = [str(one) for one in module.global_values if one.name.startswith(_ENVIRONMENT)]
        super().add_ir_module(module)

    def finalize(self) -> None:
        """Numba needs an address for the function's environment, and gets nothing else."""
        self._own_module = self._final_module
        self._final_module = llvm.parse_assembly("\n".join(self._environments))
        self._finalize_final_module()

    def _get_module_for_linking(self) -> Any:
        if self._shared_module is None:
            self._ensure_finalized()
            reached = [self]
            for library in reached:
                if isinstance(library, InlineLibrary):
                    reached += [
                        one for one in dict.fromkeys(library._linking_libraries) if one not in reached
                    ]
            modules = [one._own_module for one in reached[1:] if isinstance(one, InlineLibrary)]
            # LLVM takes from the others only what is called so far, so they come last.
            modules += [
                one._get_module_for_linking() for one in reached if not isinstance(one, InlineLibrary)
            ]
            self._shared_module = self._own_module.clone()
            for module in modules:
                self._shared_module.link_in(module, preserve=True)
            for function in self._shared_module.functions:
                if not function.is_declaration:
                    function.linkage = "linkonce_odr"
        return self._shared_module
