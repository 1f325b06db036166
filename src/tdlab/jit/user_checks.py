"""Compiling users' code so that it does what Python does, or stops and says where.

Numba wraps on overflow, gives NaN outside a function's domain, and reads an unbound name as zero. The checks
added here are a comparison and a return of a constant exception: they allocate nothing, and LLVM drops those
that cannot fail.
"""

from typing import Any

import numba
from numba.core import cgutils, ir, types
from numba.core.callconv import CPUCallConv, PythonErrorModel
from numba.core.compiler import Compiler
from numba.core.compiler_machinery import register_pass
from numba.core.errors import UnsupportedError
from numba.core.lowering import Lower
from numba.core.typed_passes import NativeLowering
from numba.core.untyped_passes import IRProcessing

from tdlab.jit import faults, user_arithmetic, user_arrays, user_builtins
from tdlab.jit.passes import replace_lowering
from tdlab.jit.user_arithmetic import Operand
from tdlab.jit.user_digest import digest
from tdlab.jit.user_errors import CompiledCodeError, place


def jitted(function: Any, **options: Any) -> Any:
    """A copy made by `Copier`, for compiled code to call. It does what Python does, or stops and says where.

    It stops with a `CompiledCodeError`. `options` go to `numba.njit`.
    """
    # Cached machine code is linked by name, so two versions of a function must not share one.
    function.__qualname__ = f"{function.__name__}_{digest(function, compiled=True)}"
    return numba.njit(**checked_options(**options))(function)


def checked_options(pipeline_class: type = Compiler, **options: Any) -> dict[str, Any]:
    bases = (_CheckedCompiler,) if pipeline_class is Compiler else (_CheckedCompiler, pipeline_class)
    options = {"no_cpython_wrapper": True, "no_cfunc_wrapper": True} | options
    return options | {
        "boundscheck": True,
        "error_model": "python",
        "pipeline_class": type("Checked", bases, {}),
    }


class _PlacedErrors(CPUCallConv):
    """Every exception that leaves the function being lowered becomes one that names the line."""

    def __init__(self, lowering: "_CheckedLower") -> None:
        super().__init__(lowering.context)
        self._lowering = lowering

    def return_user_exc(self, builder: Any, exc: Any, exc_args: Any = None, *rest: Any, **named: Any) -> None:
        if builder is self._lowering.builder:
            where, reason = self._lowering.where, ", ".join(map(str, exc_args or ()))
            message = f"{getattr(exc, '__name__', 'an error')} at {where}" + (f": {reason}" if reason else "")
            self.set_static_user_exc(builder, CompiledCodeError, (message,))
            builder.ret(cgutils.int32_t(faults.PLACED))
        else:
            super().return_user_exc(builder, exc, exc_args, *rest, **named)

    def return_status_propagate(self, builder: Any, status: Any) -> None:
        if builder is self._lowering.builder:
            with builder.if_then(builder.icmp_signed("!=", status.code, status.code.type(faults.PLACED))):
                for code, reason in faults.REASONS.items():
                    with builder.if_then(builder.icmp_signed("==", status.code, status.code.type(code))):
                        self.return_user_exc(builder, None, (reason,))
                # A library's own message is a constant in other code, which cannot be joined to the place.
                self.return_user_exc(builder, None, ("an index, a shape or an argument is out of range",))
        super().return_status_propagate(builder, status)


class _CheckedLower(Lower):
    builder: Any = None

    def init(self) -> None:
        super().init()
        # The context is this lowering's own copy, but `call_conv` is a property of its class.
        self.context.__class__ = type("Context", (type(self.context),), {"call_conv": _PlacedErrors(self)})
        self.context.error_model = PythonErrorModel(self.context.call_conv)
        self._maybe_unbound = _maybe_unbound(self.func_ir)
        self._bound: dict[str, Any] = {}

    @property
    def where(self) -> str:
        return place(self.loc.filename, self.loc.line)

    def require(self, condition: Any, error: type[Exception], reason: str) -> None:
        with cgutils.if_unlikely(self.builder, self.builder.not_(condition)):
            self.call_conv.return_user_exc(self.builder, error, (reason,))

    def refuse(self, reason: str) -> None:
        raise UnsupportedError(reason, self.loc)

    def operand(self, variable: Any) -> Operand:
        return Operand(self.typeof(variable.name), self.loadvar(variable.name))

    def compute(self, function: Any, result_type: Any, *operands: Operand) -> Any:
        """Call a small Python function, compiled without checks."""
        kinds, values = zip(*operands, strict=True)
        signature = result_type(*map(types.unliteral, kinds))
        return self.context.compile_internal(self.builder, function, signature, values)

    def lower_inst(self, inst: Any) -> None:
        self._track_binding(inst)
        if isinstance(inst, ir.SetAttr):
            given, declared = self.typeof(inst.value.name), self.fndesc.calltypes[inst].args[1]
            if isinstance(given, types.Float) and isinstance(declared, types.Integer):  # Numba would cut it
                self.refuse(f"{inst.attr} is declared with dtype=int, and is given a float")
        super().lower_inst(inst)

    def lower_dynamic_raise(self, inst: Any) -> None:
        constants = tuple(part for part in inst.exc_args if not isinstance(part, ir.Var))
        self.return_exception(inst.exc_class, constants, loc=self.loc)

    def lower_expr(self, resty: Any, expr: Any) -> Any:
        function, operands = self._operation(expr)
        user_arrays.check_expression(self, expr, function, operands)
        if function is None:
            return super().lower_expr(resty, expr)
        own_type = self.fndesc.calltypes[expr].return_type
        user_arithmetic.check_operands(self, function, operands, own_type)
        result = Operand(own_type, super().lower_expr(own_type, expr))
        checked = user_arithmetic.checked_result(self, function, operands, result)
        return self.context.cast(self.builder, checked, own_type, resty)

    def lower_getitem(self, resty: Any, expr: Any, value: Any, index: Any, signature: Any) -> Any:
        index = self._checked_index(value, index)
        return super().lower_getitem(resty, expr, value, index, signature)

    def lower_setitem(self, target: Any, index: Any, value: Any, signature: Any) -> Any:
        array = getattr(signature.args[0], "array_type", signature.args[0])
        if isinstance(array, types.Array):
            user_arithmetic.check_conversion(self, self.operand(value), array.dtype)
        return super().lower_setitem(target, self._checked_index(target, index), value, signature)

    def _checked_index(self, container: Any, index: Any) -> Any:
        """A new variable that holds the index to use."""
        checked = ir.Var(index.scope, f"$index.{len(self.fndesc.typemap)}", index.loc)
        kind, value = user_arrays.checked_index(self, self.operand(container), self.operand(index))
        self.fndesc.typemap[checked.name] = kind
        self.varmap[checked.name] = cgutils.alloca_once_value(self.builder, value)
        return checked

    def _operation(self, expr: Any) -> tuple[Any, list[Operand]]:
        """The Python function that `expr` applies, and to what."""
        if expr.op in ("binop", "inplace_binop"):
            function = expr.fn if expr.op == "binop" else expr.immutable_fn
            return function, [self.operand(expr.lhs), self.operand(expr.rhs)]
        if expr.op == "unary":
            return expr.fn, [self.operand(expr.value)]
        if expr.op != "call":
            return None, []
        operands = [self.operand(variable) for variable in (*expr.args, *dict(expr.kws).values())]
        if expr.vararg:
            kinds, packed = self.operand(expr.vararg)
            operands += map(Operand, kinds, cgutils.unpack_tuple(self.builder, packed, len(kinds)))
        for kind, _ in operands:
            unchecked = isinstance(kind, types.Dispatcher | types.Function) and not _is_checked(kind)
            if unchecked and getattr(kind, "typing_key", None) not in (int, float, bool):
                self.refuse("a function is passed as an argument; call it in a loop")
        callee = self.typeof(expr.func.name)
        return callee.typing_key if isinstance(callee, types.Function) else callee, operands

    def _track_binding(self, inst: Any) -> None:
        """Keep a flag beside each variable that some path leaves unset, and test it at each use."""
        builder = self.builder
        copied = inst.value if isinstance(inst, ir.Assign) and isinstance(inst.value, ir.Var) else None
        target = inst.target.name if isinstance(inst, ir.Assign) else None
        used = [] if copied else (inst.value if target else inst).list_vars() if _reads(inst) else []
        for variable in used:
            if variable.name in self._maybe_unbound:
                name = variable.name.split(".")[0]
                self.require(
                    builder.load(self._flag(variable.name)), UnboundLocalError, f"{name} has no value"
                )
        if target in self._maybe_unbound:
            if copied and copied.name in self._maybe_unbound:
                bound = builder.load(self._flag(copied.name))
            else:
                bound = cgutils.false_bit if _is_null(inst.value) else cgutils.true_bit
            builder.store(bound, self._flag(target))

    def _flag(self, name: str) -> Any:
        if name not in self._bound:
            self._bound[name] = cgutils.alloca_once(self.builder, cgutils.bool_t)
        return self._bound[name]


@register_pass(mutates_CFG=True, analysis_only=False)
class _CheckedLowering(NativeLowering):
    _name = "tdlab_checked_lowering"
    lowering_class = _CheckedLower


class _CheckedCompiler(Compiler):
    def define_pipelines(self) -> Any:
        [pipeline] = super().define_pipelines()
        pipeline.add_pass_after(user_builtins.BuiltinsAsDtypes, IRProcessing)
        replace_lowering(pipeline, _CheckedLowering)
        return [pipeline]


def _is_checked(kind: Any) -> bool:
    return isinstance(kind, types.Dispatcher) and issubclass(
        kind.dispatcher._compiler.pipeline_class, _CheckedCompiler
    )


def _reads(inst: Any) -> bool:
    return isinstance(inst.value, ir.Expr) if isinstance(inst, ir.Assign) else not isinstance(inst, ir.Del)


def _is_null(value: Any) -> bool:
    return isinstance(value, ir.Expr) and value.op in ("null", "undef")


def _maybe_unbound(func_ir: Any) -> set[str]:
    """Numba assigns `null` on each path that leaves a variable unset. Copies of such a variable count too."""
    assignments = [inst for block in func_ir.blocks.values() for inst in block.find_insts(ir.Assign)]
    names: set[str] = set()
    while (
        found := {
            inst.target.name
            for inst in assignments
            if _is_null(inst.value) or (isinstance(inst.value, ir.Var) and inst.value.name in names)
        }
        - names
    ):
        names |= found
    return names
