"""Read a script or a notebook, and run it one statement at a time."""

import __future__

import ast
import json
import linecache
import re
import sys
import traceback
from collections.abc import Callable, Iterator
from importlib.util import decode_source
from pathlib import Path
from types import CodeType, ModuleType

from tdlab.auditor.recording.instrument import instrument, is_users
from tdlab.errors import InputError
from tdlab.support.files import reading

CodeCell = tuple[str, str]
"""A span of source text, after the name that it goes by in reports."""

_MOST_BYTES = 100_000_000  # notebooks carry their pictures
_TIMING = r"%%?(?:time|timeit|capture|prun)\b"


class Stop(BaseException):
    """Why the audit itself ended a run. It is no Exception, so that the code's handlers let it by."""


def read_cells(path: Path) -> list[CodeCell]:
    """A notebook's code cells, or the whole of a script."""
    with reading(path):
        if path.stat().st_size > _MOST_BYTES:
            raise InputError(f"{path} is over {_MOST_BYTES // 10**6} MB; give a Python file or a notebook.")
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


def _parse(text: str, name: str) -> ast.Module:
    linecache.cache[name] = (len(text), None, [f"{line}\n" for line in text.split("\n")], name)
    try:
        return ast.parse(text, name)
    except SyntaxError:  # perhaps IPython's additions: keep the code that they time, and drop the rest
        if re.match(rf"\s*(?!{_TIMING})%%", text):
            return ast.parse("")
        text = re.sub(rf"(?m)^([ \t]*)(?!%%){_TIMING} +", r"\1", text)
        return ast.parse(re.sub(r"(?m)^([ \t]*)([%!]|pip install ).*$", r"\1pass", text), name)


def compile_module(text: str, name: str) -> CodeType:
    """Compile a whole module with observation points."""
    return compile(instrument(_parse(text, name)), name, "exec", dont_inherit=True)


def _statements(tree: ast.Module, module_name: str) -> Iterator[ast.stmt]:
    for statement in tree.body:
        if isinstance(statement, ast.If) and ast.unparse(statement.test) == "__name__ == '__main__'":
            yield from statement.body if module_name == "__main__" else statement.orelse
        else:
            yield statement


def run_cells(cells: list[CodeCell], module: ModuleType, go_on: Callable[[BaseException], bool]) -> None:
    """Run the cells in `module`. After a statement fails, `go_on` says whether to try the next one."""
    sys.modules[module.__name__] = module
    for name, text in cells:
        try:
            tree = _parse(text, name)
        except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
            if go_on(error):
                continue
            return
        flags = __future__.annotations.compiler_flag if "import annotations" in text else 0
        for statement in _statements(tree, module.__name__):
            try:
                code = compile(
                    instrument(ast.Module([statement], [])), name, "exec", flags, dont_inherit=True
                )
                exec(code, vars(module))
            except BaseException as error:
                if not go_on(error):
                    return


def describe_failure(error: BaseException) -> str:
    """What went wrong and on which of the user's lines."""
    frames = [
        frame
        for frame in traceback.extract_tb(error.__traceback__)
        if frame.line and is_users(frame.filename)
    ]
    where = f" ({Path(frames[-1].filename).name}, line {frames[-1].lineno})" if frames else ""
    if isinstance(error, ModuleNotFoundError) and error.name:
        return f"it needs the package {error.name!r}, which is not installed{where}; install it beside tdlab"
    if isinstance(error, SyntaxError):
        return (
            f"it is not valid Python 3: {error.msg} ({Path(error.filename or '').name}, line {error.lineno})"
        )
    if isinstance(error, KeyboardInterrupt):
        return f"it reached the time limit{where}"
    if isinstance(error, SystemExit):
        return f"it exited with status {error.code}{where}"
    if isinstance(error, Stop):
        return f"{error}{where}"
    return f"it raised {type(error).__name__}: {str(error)[:300]}{where}"
