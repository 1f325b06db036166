"""A shorter way from bytecode to LLVM, for tdlab's own code."""

import functools
import operator
from collections import Counter
from typing import Any

from numba.core import ir, typed_passes, untyped_passes
from numba.core.compiler_machinery import PassManager, register_pass
from numba.core.lowering import Lower

from tdlab.jit.direct_calls import direct_call

_FEW_PASSES = (
    untyped_passes.TranslateByteCode,
    untyped_passes.FixupArgs,
    untyped_passes.IRProcessing,
    untyped_passes.GenericRewrites,
    untyped_passes.ReconstructSSA,
    typed_passes.NopythonTypeInference,
    typed_passes.PreLowerStripPhis,
    typed_passes.NativeLowering,
    typed_passes.NoPythonBackend,
)
"""Enough for code that allocates nothing, which needs no reference counts and has no array expressions.

It must also do without inner functions, `with`, `try`, `literal_unroll`, and branches that can be typed only
for some arguments.
"""


def shorten(pipeline: PassManager, state: Any) -> None:
    if len(state.typingctx.callstack) <= 1:
        # Since the last time, other code may have had `max` and the like compiled with other options.
        _cached_typing.cache_clear()
    state.typingctx = _cached_typing(state.typingctx)
    if not state.flags.nrt:
        pipeline.passes = [(step, step.name()) for step in _FEW_PASSES]
    replace_lowering(pipeline, _QuickLowering)


def replace_lowering(pipeline: PassManager, lowering: type) -> None:
    pipeline.passes = [
        (lowering if step is typed_passes.NativeLowering else step, title) for step, title in pipeline.passes
    ]
    pipeline.finalize()


class _CachedTyping:
    """Numba tries dozens of signatures for each `+`, and does so again in each round of type inference."""

    def __init__(self, typing: Any) -> None:
        self._typing = typing
        self._resolve_call = functools.cache(self._resolve_call_afresh)
        self.resolve_getattr = functools.cache(typing.resolve_getattr)
        self.resolve_setitem = functools.cache(typing.resolve_setitem)

    def resolve_function_type(self, function: Any, args: Any, keywords: Any) -> Any:
        if keywords:
            return self._typing.resolve_function_type(function, args, keywords)
        return self._resolve_call(function, tuple(args))

    def _resolve_call_afresh(self, function: Any, args: Any) -> Any:
        direct = direct_call(self._typing, function, args)
        return direct.signature if direct else self._typing.resolve_function_type(function, args, {})

    def __getattr__(self, name: str) -> Any:
        return getattr(self._typing, name)


_cached_typing = functools.cache(_CachedTyping)


class _QuickLower(Lower):
    def _find_singly_assigned_variable(self) -> None:
        """These become plain LLVM values. Numba keeps any that outlives a block in memory, structs too."""
        if self.context.enable_nrt:  # its reference counts are kept through that memory
            super()._find_singly_assigned_variable()
            return
        assignments, used_early = Counter[str](), set[str]()
        for _, block in sorted(self.blocks.items()):  # the order in which they are lowered
            for statement in block.body:
                target = statement.target if isinstance(statement, ir.Assign) else None
                used = {variable.name for variable in statement.list_vars() if variable is not target}
                used_early |= {name for name in used if name not in assignments}
                assignments.update([target.name] if target else [])
        self._singly_assigned_vars = {name for name, count in assignments.items() if count == 1} - used_early
        self._blk_local_varmap: dict[str, Any] = {}

    def _lower_call_normal(self, callee: Any, expr: Any, signature: Any) -> Any:
        direct = None if expr.kws else direct_call(self.context.typing_context, callee, signature.args)
        if not direct:
            return super()._lower_call_normal(callee, expr, signature)
        args = self.fold_call_args(callee, signature, expr.args, expr.vararg, expr.kws)
        return direct.emit(self.context, self.builder, signature, args)

    def lower_binop(self, resty: Any, expr: Any, op: Any) -> Any:
        """Numba looks for a special form for each constant operand, though only powers have one."""
        if op in (operator.pow, operator.ipow):
            return super().lower_binop(resty, expr, op)
        typing, signature = _cached_typing(self.context.typing_context), self.fndesc.calltypes[expr]
        operands = list(map(self._cast_var, (expr.lhs, expr.rhs), signature.args))
        function = typing.resolve_value_type(op)
        emit = self.context.get_function(function, typing.resolve_function_type(function, signature.args, {}))
        return self.context.cast(self.builder, emit(self.builder, operands), signature.return_type, resty)


@register_pass(mutates_CFG=True, analysis_only=False)
class _QuickLowering(typed_passes.NativeLowering):
    _name = "tdlab_quick_lowering"
    lowering_class = _QuickLower
