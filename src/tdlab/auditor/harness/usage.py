"""How the source uses a name. That says what to pass for it; it never decides a verdict."""

import ast
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from functools import lru_cache
from typing import Any, NamedTuple

from tdlab.auditor.harness.load_source import CodeCell, loaded, repaired
from tdlab.auditor.variable_names import role_of


class Use(NamedTuple):
    """A node of the syntax tree, and the use of its parent."""

    node: Any
    outer: Any

    def within(self, *kinds: type) -> bool:
        """Whether the node is what its parent calls, indexes or reads from, and that is of such a kind."""
        parent = self.outer.node
        subject = getattr(parent, "func", getattr(parent, "value", None))
        return isinstance(parent, kinds) and self.node is subject

    @property
    def receiver(self) -> str | None:
        """The keyword that it is passed by, or else the function that it is passed to."""
        parent = self.outer.node
        if isinstance(parent, ast.Call) and self.node is not parent.func:
            return name_of(parent.func)
        return parent.arg if isinstance(parent, ast.keyword) else None

    @property
    def is_container(self) -> bool:
        parent = self.outer.node
        tested = isinstance(parent, ast.Compare) and isinstance(parent.ops[0], ast.In | ast.NotIn)
        return tested and self.node is not parent.left

    def indexed(self) -> tuple[list[ast.expr], "Use"]:
        """The keys that it is subscripted with, and the use of the result."""
        keys: list[ast.expr] = []
        use = self
        while use.within(ast.Subscript):
            use = use.outer
            keys += getattr(use.node.slice, "elts", [use.node.slice])
        return keys, use


def name_of(node: ast.AST) -> str:
    """The last name in `a`, `a.b`, `a["b"]`, a parameter or a definition."""
    if isinstance(node, ast.Subscript) and isinstance(key := getattr(node.slice, "value", None), str):
        return key
    names = (getattr(node, field, None) for field in ("id", "attr", "arg", "name"))
    return next((name for name in names if isinstance(name, str)), "")


@lru_cache(256)
def _index(text: str, file: str) -> dict[str, list[Use]]:
    index, pending = defaultdict(list), [Use(ast.parse(repaired(text, file)[0]), None)]
    for use in pending:
        pending += (Use(child, use) for child in ast.iter_child_nodes(use.node))
        if name := name_of(use.node):
            index[name].append(use)
        if isinstance(node := use.node, ast.Import | ast.ImportFrom):
            package = getattr(node, "module", None) or node.names[0].name
            index[f"import {'.' * getattr(node, 'level', 0) or package.partition('.')[0]}"].append(use)
    return index


def names_in(cells: Iterable[CodeCell]) -> list[str]:
    """Every name in some source, and "import X" for each package that it imports."""
    return list({name: None for file, text in cells for name in _index(text, file)})


def names() -> list[str]:
    return names_in(loaded.items())


def definitions(cells: list[CodeCell]) -> list[str]:
    """The top-level functions and classes."""
    found = (use for file, text in cells for listed in _index(text, file).values() for use in listed)
    kinds = ast.FunctionDef | ast.ClassDef
    return [use.node.name for use in found if isinstance(use.node, kinds) and use.outer.outer is None]


def imports(cells: list[CodeCell]) -> list[str]:
    """A relative import gives its dots."""
    return [name.removeprefix("import ") for name in names_in(cells) if name.startswith("import ")]


def uses(name: str) -> list[Use]:
    return [use for file, text in loaded.items() for use in _index(text, file).get(name, ())]


def is_count(name: str) -> bool:
    return any(use.receiver in ("range", "trange", "arange") for use in uses(name))


def is_called(name: str) -> bool:
    return any(use.within(ast.Call) for use in uses(name))


def is_collection(name: str) -> bool:
    return any(
        use.within(ast.Subscript) or use.receiver in ("len", "list", "enumerate") or use.node is iterated
        for use in uses(name)
        for iterated in [getattr(use.outer.node, "iter", None)]
    )


def members(name: str) -> set[str]:
    """The attributes that are asked of it."""
    return {use.outer.node.attr for use in uses(name) if use.within(ast.Attribute)}


def compared_with(name: str) -> list[ast.expr]:
    """What its value is tested against in a branch, or the keys of a dict that it is looked up in."""
    others: list[ast.expr] = []
    for use in uses(name):
        parent = use.outer.node
        if isinstance(parent, ast.Compare) and not isinstance(use.outer.outer.node, ast.While):
            sides = [side for side in (parent.left, *parent.comparators) if side is not use.node]
            if not isinstance(parent.ops[0], ast.Lt | ast.LtE | ast.Gt | ast.GtE):
                others += (part for side in sides for part in getattr(side, "elts", [side]))
        elif isinstance(parent, ast.Match):
            others += (getattr(case.pattern, "value", use.node) for case in parent.cases)
        elif isinstance(parent, ast.Subscript) and parent.slice is use.node:
            bound = [parent.value, *_bound_to(name_of(parent.value))]
            others += (key for table in bound if isinstance(table, ast.Dict) for key in table.keys if key)
    return others


def constants(name: str) -> list[Any]:
    return list({node.value: None for node in compared_with(name) if isinstance(node, ast.Constant)})


def terminal_markers() -> list[str]:
    """The words that the code expects in place of a next state when an episode terminates."""
    values = (value for name in names() if role_of(name) == "state" for value in constants(name))
    return [value for value in values if re.fullmatch("(?i)termin(al|ated?|us)|end|done", str(value))]


def _bound_to(name: str) -> Iterator[ast.expr]:
    """What is assigned to the name, passed by it, or is its default."""
    for use in uses(name):
        node, parent = use.node, use.outer.node
        if isinstance(node, ast.keyword):
            yield node.value
        elif isinstance(parent, ast.Assign | ast.AnnAssign) and parent.value and node is not parent.value:
            yield parent.value
        elif isinstance(parent, ast.arguments):
            defaults = dict(zip(parent.args[::-1], parent.defaults[::-1], strict=False))
            if node in defaults:
                yield defaults[node]


def values_given(function: str, position: int, name: str, namespace: Mapping[str, Any]) -> Iterator[Any]:
    """What the file's own calls pass for a parameter, and then what goes by its name elsewhere."""
    calls = [use.outer.node for use in uses(function) if use.within(ast.Call)]
    passed = [keyword.value for call in calls for keyword in call.keywords if keyword.arg == name]
    passed += [call.args[position] for call in calls if position < len(call.args)]
    spellings = [ast.Name(spelling, ast.Load()) for spelling in (name, name.upper())]
    for given in (*passed, *spellings):
        for expression in (given, *_bound_to(name_of(given))):
            if not any(isinstance(part, ast.Call) for part in ast.walk(expression)):
                with suppress(Exception):  # it may need another function's variables
                    yield eval(ast.unparse(expression), dict(namespace))
