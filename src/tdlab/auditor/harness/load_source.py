"""Read a script or a notebook, and run it one statement at a time."""

import __future__

import ast
import json
import linecache
import re
from collections.abc import Callable, Iterator
from functools import lru_cache
from importlib.util import decode_source
from pathlib import Path
from types import CodeType, ModuleType

from tdlab.auditor.harness.old_libraries import tolerate
from tdlab.auditor.recording.instrument import instrument
from tdlab.auditor.recording.observations import Site
from tdlab.errors import InputError
from tdlab.support.files import reading

CodeCell = tuple[str, str]
"""A span of source text, after the name that it goes by in reports."""

loaded: dict[str, str] = {}
"""The source of all that the current run has compiled, by name."""

_MAX_BYTES = 100_000_000  # notebooks carry their pictures
_MAX_BAD_LINES = 200
_TIMING = r"%%?(?:time|timeit|capture|prun)\b"


def read_cells(path: Path) -> list[CodeCell]:
    """A notebook's code cells, or the whole of a script."""
    with reading(path):
        if path.stat().st_size > _MAX_BYTES:
            raise InputError(f"{path} is over {_MAX_BYTES // 10**6} MB; give a Python file or a notebook.")
        data = path.read_bytes()
    try:
        if path.suffix.lower() != ".ipynb":
            return [(str(path), decode_source(data))]
        cells = [cell for cell in json.loads(data)["cells"] if cell["cell_type"] == "code"]
        return [(f"{path}, cell {i}", "".join(cell["source"])) for i, cell in enumerate(cells, 1)]
    except (ValueError, SyntaxError, KeyError, TypeError, RecursionError) as error:
        raise InputError(
            f"{path} is no Python file or notebook ({error}); save it as one, in UTF-8."
        ) from error


@lru_cache(256)
def repaired(text: str, name: str) -> tuple[str, tuple[SyntaxError, ...]]:
    """Source that parses, and what was wrong. A line that did not parse raises its error if it is reached."""
    lines = [] if re.match(rf"\s*(?!{_TIMING})%%", text) else text.replace("\r\n", "\n").split("\n")
    errors: dict[int, SyntaxError] = {}
    for _ in range(_MAX_BAD_LINES):
        try:
            ast.parse("\n".join(lines), "")
            return "\n".join(lines), tuple(errors.values())
        except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
            number = min(getattr(error, "lineno", None) or 1, len(lines))
            fault = SyntaxError(getattr(error, "msg", str(error)), (name, number, 1, lines[number - 1]))
        line = lines[number - 1].lstrip()
        indent = lines[number - 1].removesuffix(line)
        if timed := re.match(rf"(?!%%){_TIMING} +(.+)", line):
            lines[number - 1] = indent + timed[1]
        elif number in errors:  # the fault is wider than a line, so the whole statement goes
            starts = [i for i, other in enumerate(lines) if re.match(r"[^\s#)\]}]", other)]
            first = max((i for i in starts if i < number), default=0)
            last = min((i for i in starts if i >= number), default=len(lines))
            lines[first:last] = [_raising(errors[number]), *[""] * (last - first - 1)]
        elif re.match(r"[%!]|pip install ", line):  # IPython's additions
            lines[number - 1] = indent + "pass"
        else:
            errors[number] = fault
            lines[number - 1] = indent + ("pass" if re.match(r"print\b", line) else _raising(fault))
    first_fault = next(iter(errors.values()), fault)
    return _raising(first_fault), (first_fault,)


def _raising(error: SyntaxError) -> str:
    return f"raise SyntaxError(*{error.args!r})"


def _parse(text: str, name: str) -> ast.Module:
    return ast.parse(repaired(text, name)[0], name)


def _remember(text: str, name: str) -> None:
    loaded[name] = text
    linecache.cache[name] = (len(text), None, [f"{line}\n" for line in text.split("\n")], name)


def compile_module(text: str, name: str) -> CodeType:
    """Compile a whole module with observation points."""
    _remember(text, name)
    return compile(instrument(_parse(text, name)), name, "exec", dont_inherit=True)


def _statements(body: list[ast.stmt], is_main: bool) -> Iterator[ast.stmt]:
    for statement in body:
        if isinstance(statement, ast.If) and ast.unparse(statement.test) == "__name__ == '__main__'":
            yield from statement.body if is_main else statement.orelse
        else:
            yield statement


@lru_cache(256)
def _compiled(text: str, name: str, is_main: bool) -> list[tuple[int, CodeType]]:
    flags = __future__.annotations.compiler_flag if "import annotations" in text else 0
    compiled = []
    for statement in _statements(_parse(text, name).body, is_main):
        try:
            tree = tolerate(instrument(ast.Module([statement], [])))
            code = compile(tree, name, "exec", flags, dont_inherit=True)
        except SyntaxError as error:  # such as `return` outside a function
            code = compile(_raising(error), name, "exec")
        compiled.append((statement.lineno, code))
    return compiled


def statements(cells: list[CodeCell], module: ModuleType) -> Iterator[tuple[Site, Callable[[], None]]]:
    """Each top-level statement's place, and a function that runs it in `module`."""
    for name, text in cells:
        _remember(text, name)
    for name, text in cells:
        for line, code in _compiled(text, name, module.__name__ == "__main__"):
            yield (name, line), lambda code=code: exec(code, vars(module))  # type: ignore[misc]
