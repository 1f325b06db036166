"""Letting users' compiled code treat an `ArrayLike` as an array, wherever the row has no quicker way."""

import operator
from typing import Any

import numpy as np
from numba.core import ir
from numba.core.compiler_machinery import FunctionPass, register_pass
from numba.core.ir_utils import get_definition, guard

from tdlab.jit.array_like import REDUCTIONS, ArrayLike, as_array


@register_pass(mutates_CFG=False, analysis_only=False)
class ArraysWhereNeeded(FunctionPass):
    """Before types are known, put `as_array` round each operand that may be an `ArrayLike`."""

    _name = "tdlab_arrays_where_needed"

    def __init__(self) -> None:
        FunctionPass.__init__(self)

    def run_pass(self, state: Any) -> bool:
        for block in state.func_ir.blocks.values():
            block.body = [new for statement in block.body for new in _rewritten(state.func_ir, statement)]
        return True


def _rewritten(function: Any, statement: Any) -> list[Any]:
    """The statements that convert its operands, and then itself."""
    before = []

    def assign(value: Any, beside: Any) -> Any:
        variable = beside.scope.redefine("$as_array", beside.loc)
        before.append(ir.Assign(value, variable, beside.loc))
        function._definitions[variable.name] = [value]
        return variable

    def converted(operand: Any) -> Any:
        if not _may_be_row(function, operand):
            return operand
        callee = assign(ir.Global("as_array", as_array, operand.loc), operand)
        return assign(ir.Expr.call(callee, [operand], (), operand.loc), operand)

    if isinstance(expr := getattr(statement, "value", None), ir.Expr):
        for name in _operands_needing_arrays(function, expr):
            given = getattr(expr, name)
            setattr(expr, name, list(map(converted, given)) if name == "args" else converted(given))
    return [*before, statement]


def _operands_needing_arrays(function: Any, expr: Any) -> tuple[str, ...]:
    if expr.op in ("binop", "inplace_binop"):
        return () if expr.fn is operator.matmul else ("lhs", "rhs") if expr.op == "binop" else ("rhs",)
    if expr.op == "getattr":
        own = hasattr(ArrayLike, expr.attr) or expr.attr in ("size", "shape", "item")
        return ("value",) if hasattr(np.ndarray, expr.attr) and not own else ()
    if expr.op == "call":
        callee = _constant(function, expr.func)
        direct = len(expr.args) == 1 and not expr.kws and any(callee is f for f in (*REDUCTIONS, max, len))
        library = f"{getattr(callee, '__module__', '')}".startswith(("numpy", "builtins"))
        return ("args",) if library and not direct else ()
    return ("value",) if expr.op in ("unary", "getiter", "exhaust_iter") else ()


def _constant(function: Any, variable: Any) -> Any:
    found = guard(get_definition, function, variable)
    if isinstance(found, ir.Expr) and found.op == "getattr":
        return getattr(_constant(function, found.value), found.attr, None)
    return found.value if isinstance(found, ir.Global | ir.FreeVar) else None


def _may_be_row(function: Any, variable: Any) -> bool:
    found = guard(get_definition, function, variable)
    if isinstance(found, ir.Expr):
        from_elsewhere = found.op == "call" and _constant(function, found.func) not in (range, enumerate, zip)
        indirect = found.op in ("getattr", "getitem", "static_getitem", "phi")
        return from_elsewhere or (indirect and _constant(function, variable) is None)
    return not isinstance(found, ir.Const | ir.Global | ir.FreeVar)
