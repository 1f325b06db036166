"""Compile code with observation points in it. What the code computes stays the same.

The points call the watcher, which is the builtin named by `WATCHER`:

- around each statement that may store into a table;
- on entering a loop, at each iteration and on leaving, to see where episodes end and to cut a long loop;
- at the default in `table.get(key, default)`, which a disturbed table replaces;
- on returning, since a helper's variables are gone by the time its result is stored.

The parts of each calculation are also kept, as variables named after their own text, so that a step size
written as `1 / n[s, a]` is found as easily as one called `alpha`. Every added name starts with "<", so none
can clash with the code's own.
"""

import ast
import builtins
import copy
import re
import sysconfig
from functools import cache
from pathlib import Path

WATCHER = "<watcher>"
_INDEXERS = {"loc", "iloc", "at", "iat"}  # how pandas is subscripted
_PLAIN_CALL = re.compile(
    r"^(np|numpy|math|random|itertools)\.|\.(get|items|keys|values|append|pop|copy|add)$|^product$"
)
_LIBRARIES = (
    *(sysconfig.get_path(name) for name in ("stdlib", "platstdlib", "purelib", "platlib")),
    str(Path(__file__).parents[2]),
    "<frozen",
)


@cache
def is_users(filename: str) -> bool:
    """Whether a file is the user's own, not part of Python, of an installed package or of tdlab."""
    return not filename.startswith(_LIBRARIES) and "site-packages" not in filename


def instrument(tree: ast.Module) -> ast.Module:
    """Add the observation points to `tree`."""
    _Observer().visit(tree)
    return ast.fix_missing_locations(tree)


def _load(name: str) -> ast.expr:
    return ast.Name(name, ast.Load())


def call_of(owner: str, method: str, *arguments: ast.expr) -> ast.expr:
    return ast.Call(ast.Attribute(_load(owner), method, ast.Load()), list(arguments), [])


def _assign(name: str, value: ast.expr) -> ast.stmt:
    return ast.Assign([ast.Name(name, ast.Store())], value)


def _keep(name: str, value: ast.expr) -> ast.expr:
    return ast.copy_location(ast.NamedExpr(ast.Name(name, ast.Store()), value), value)


def _beside(node: ast.stmt, added: ast.stmt) -> ast.stmt:
    """Give an added statement the first line of the one that it observes."""
    added.lineno = added.end_lineno = node.lineno
    added.col_offset = added.end_col_offset = node.col_offset
    return added


def _keep_parts(node: ast.expr) -> ast.expr:
    """Keep the terms of the arithmetic in an expression, in its branches and in its calls' arguments."""
    if isinstance(node, ast.BinOp):
        node.left, node.right = (
            side if isinstance(side, ast.Name) else _keep(f"<{ast.unparse(side)}>", _keep_parts(side))
            for side in (node.left, node.right)
        )
    elif isinstance(node, ast.IfExp):
        node.body, node.orelse = _keep_parts(node.body), _keep_parts(node.orelse)
    elif isinstance(node, ast.Subscript):  # a key that is worked out on the spot, as in `q[index(cell)]`
        node.value = _keep_parts(node.value)
        if isinstance(node.slice, ast.Tuple):
            node.slice.elts = [_keep_key(key) for key in node.slice.elts]
        else:
            node.slice = _keep_key(node.slice)
    elif isinstance(node, ast.Call):
        node.args = [_keep_argument(_keep_parts(argument)) for argument in node.args]
        if isinstance(node.func, ast.Attribute) and node.func.attr == "get" and len(node.args) == 2:
            node.args[1] = call_of(WATCHER, "default", container_of(node.func.value), node.args[1])
    return node


def _keep_argument(node: ast.expr) -> ast.expr:
    """An action may be passed straight to the environment, as in `step(q[s].argmax())`."""
    return (
        _keep(f"<<{node.lineno}:{node.col_offset}", node)
        if isinstance(node, ast.Call | ast.Subscript)
        else node
    )


def _keep_key(key: ast.expr) -> ast.expr:
    return (
        _keep(f"<{ast.unparse(key)}>", key) if isinstance(key, ast.Call | ast.BinOp) else _keep_argument(key)
    )


def _is_dotted(node: ast.expr) -> bool:
    return isinstance(node, ast.Name) or (isinstance(node, ast.Attribute) and _is_dotted(node.value))


def _subscripts(target: ast.expr) -> tuple[ast.expr, list[ast.Subscript]]:
    """Split `self.q[s][a]` into `self.q` and its subscripts."""
    levels: list[ast.Subscript] = []
    while isinstance(target, ast.Subscript):
        levels.insert(0, target)
        target = target.value
    if levels and isinstance(target, ast.Attribute) and target.attr in _INDEXERS:
        target = target.value
    return target, levels


def container_of(target: ast.expr) -> ast.expr:
    """An expression for the thing stored into, or None where evaluating it again could have an effect."""
    root = copy.deepcopy(_subscripts(target)[0])
    if not isinstance(root, ast.Name | ast.Attribute) or not _is_dotted(root):
        return ast.Constant(None)
    root.ctx = ast.Load()
    return root


def _stored(node: ast.AST) -> ast.expr | None:
    """The target of a statement that may change a table: `q[s] = x`, `q += x` or `q = f(q)`."""
    if isinstance(node, ast.AugAssign):
        return node.target
    if not isinstance(node, ast.Assign):
        return None
    target = node.targets[0]
    if isinstance(target, ast.Subscript):
        return target
    parts = list(ast.walk(node.value))
    certain = not any(isinstance(p, ast.IfExp | ast.BoolOp | ast.Lambda | ast.comprehension) for p in parts)
    if certain and _is_dotted(target):
        text = ast.unparse(target)
        if any(isinstance(p, ast.Name | ast.Attribute) and ast.unparse(p) == text for p in parts):
            return target
    return None


def _names(node: ast.AST) -> set[str]:
    """The names that are bound within a node."""
    return {n.id for n in ast.walk(node) if isinstance(n, ast.Name) and isinstance(n.ctx, ast.Store)}


def _moves_to_a_target(node: ast.AST) -> bool:
    """Whether it takes an error or an average, as a loop over returns does and one over traces does not."""
    if isinstance(node, ast.Assign) and isinstance(node.targets[0], ast.Subscript):
        return isinstance(node.value, ast.BinOp) and isinstance(node.value.op, ast.Div)
    if isinstance(node, ast.BinOp):
        return isinstance(node.op, ast.Sub) and not isinstance(node.right, ast.Constant)
    return isinstance(node, ast.Attribute) and node.attr in ("mean", "average")


def _sweep(loop: ast.For) -> list[ast.stmt]:
    """The stores of a short loop over a table's entries. Together they are one update, as with traces."""
    statements = [node for node in ast.walk(loop) if isinstance(node, ast.stmt)]
    counters = _names(loop.target)
    steps = any(isinstance(node, ast.While | ast.Return | ast.Break) for node in statements)
    calls = (ast.unparse(node.func) for node in ast.walk(loop) if isinstance(node, ast.Call))
    steps |= not all(hasattr(builtins, name) or _PLAIN_CALL.search(name) for name in calls)
    steps |= any(map(_moves_to_a_target, ast.walk(ast.Module(loop.body, []))))
    if steps or len(statements) > 12 or len(counters) > 3 or any(counters & _names(s) for s in loop.body):
        return []  # a loop over episodes or transitions
    for node in statements:  # as in `state, action = key`
        if isinstance(node, ast.Assign) and isinstance(node.value, ast.Name) and node.value.id in counters:
            counters |= parts if len(parts := _names(node)) <= 3 else set()
    stores, swept = [], []
    for node in statements:
        if isinstance(target := _stored(node), ast.Subscript):
            keys = [
                key for level in _subscripts(target)[1] for key in getattr(level.slice, "elts", [level.slice])
            ]
            stores.append(node)
            swept.append(any(isinstance(key, ast.Name) and key.id in counters for key in keys))
    return stores if all(swept) else []


class _Observer(ast.NodeTransformer):
    _tallies = False  # whether the loops around the node add something up

    def visit_FunctionDef(self, node: ast.FunctionDef) -> ast.AST:
        node.decorator_list = [d for d in node.decorator_list if "jit" not in ast.unparse(d)]
        return self.generic_visit(node)

    def visit_ClassDef(self, node: ast.ClassDef) -> ast.AST:
        # Names added to a class body would become members, of an Enum for one.
        node.body = [self.visit(s) if isinstance(s, ast.FunctionDef | ast.ClassDef) else s for s in node.body]
        return node

    def visit_Return(self, node: ast.Return) -> ast.AST:
        if node.value is not None:
            node.value = call_of(WATCHER, "returning", _keep_parts(node.value))
        return node

    def visit_Assign(self, node: ast.Assign | ast.AugAssign) -> list[ast.stmt]:
        target = _stored(node)
        node.value = _keep_parts(node.value)
        if target is None:
            return [node]
        levels = _subscripts(target)[1]
        keys: list[ast.expr] = []
        if not any(isinstance(part, ast.Slice) for level in levels for part in ast.walk(level.slice)):
            for depth, level in enumerate(levels):
                level.slice = _keep(f"<<key {depth}", level.slice)
                keys.append(_load(f"<<key {depth}"))
        before, after = self._around(node, target, keys)
        return [before, node, after]

    def visit_AugAssign(self, node: ast.AugAssign) -> list[ast.stmt]:
        return self.visit_Assign(node)

    def visit_For(self, node: ast.For) -> list[ast.stmt]:
        stores = _sweep(node)
        if not stores:
            return self.visit_While(node)
        bound = _names(node)
        points = []
        for store in stores:
            target = _stored(store)
            assert target is not None
            local = any(isinstance(n, ast.Name) and n.id in bound for n in ast.walk(container_of(target)))
            points.append(self._around(store, ast.Constant(None) if local else target, []))
        return [*(_guarded(before) for before, _ in points), node, *(_guarded(after) for _, after in points)]

    def visit_While(self, node: ast.While | ast.For) -> list[ast.stmt]:
        parts, around = list(ast.walk(node)), self._tallies
        self._tallies = tallies = around or any(isinstance(part, ast.AugAssign) for part in parts)
        self.generic_visit(node)
        self._tallies = around
        # An episode can end at any step.
        plays = any(isinstance(part, ast.While | ast.Break | ast.Return) for part in parts)
        names = sorted(n for n in _names(node) if plays and not n.startswith(("<<loop", "<<table")))
        name = f"<<loop {node.lineno}"
        node.body.insert(0, _beside(node, ast.If(call_of(name, "iteration"), [ast.Break()], [])))
        facts = ast.Tuple(list(map(ast.Constant, names)), ast.Load()), ast.Constant(tallies)
        enter = _assign(name, call_of(WATCHER, "enter_loop", *facts))
        leave = _assign(name, call_of(name, "leave"))
        return [_beside(node, enter), node, _beside(node, leave)]

    def _around(self, node: ast.stmt, target: ast.expr, keys: list[ast.expr]) -> tuple[ast.stmt, ast.stmt]:
        name = f"<<table {node.lineno}:{node.col_offset}"
        label = ast.Constant(ast.unparse(container_of(target)).rpartition(".")[2])
        before = _assign(name, call_of(WATCHER, "before_store", container_of(target), label))
        after = call_of(
            WATCHER, "after_store", _load(name), container_of(target), ast.Tuple(keys, ast.Load())
        )
        return _beside(node, before), _beside(node, ast.Expr(after))


def _guarded(point: ast.stmt) -> ast.stmt:
    """A sweep may never reach its store, so what it stores into need not exist."""
    missing = ast.Tuple([_load("NameError"), _load("AttributeError")], ast.Load())
    return _beside(point, ast.Try([point], [ast.ExceptHandler(missing, None, [ast.Pass()])], [], []))
