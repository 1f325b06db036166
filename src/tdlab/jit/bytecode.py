"""What a function reads from outside itself."""

import contextlib
import dis
import sys
from collections.abc import Iterator
from types import CodeType
from typing import Any

_LIBRARIES = {"numpy", "numba", "scipy", "pandas", "gymnasium", *sys.stdlib_module_names} - {"code", "test"}


def is_users(module: str | None) -> bool:
    """A library's functions are never copied: Numba knows them by identity, or not at all."""
    return (module or "").split(".")[0] not in _LIBRARIES


def outer_values(function: Any) -> dict[str, Any]:
    """Its globals, and the variables that it closes over."""
    values = dict(function.__globals__)
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        with contextlib.suppress(ValueError):  # not assigned yet
            values[name] = cell.cell_contents
    return values


def instructions(
    code: CodeType, free: tuple[str, ...] | None = None
) -> Iterator[tuple[dis.Instruction, int, bool]]:
    """Those of `code` and of functions inside it, each with its line and whether it names an outer value."""
    free = code.co_freevars if free is None else free
    for instruction in dis.get_instructions(code):
        line = instruction.positions and instruction.positions.lineno
        name = instruction.opname
        outer = name.endswith("_GLOBAL") or (name.endswith("_DEREF") and instruction.argval in free)
        if name not in ("EXTENDED_ARG", "NOP"):
            yield instruction, line or code.co_firstlineno, outer
    for inner in code.co_consts:
        if isinstance(inner, CodeType):
            yield from instructions(inner, tuple(name for name in inner.co_freevars if name in free))


def references(code: CodeType) -> Iterator[tuple[list[str], int]]:
    """Each dotted name that `code` reads from outside itself, with its line."""
    path: list[str] = []
    first_line = 0
    for instruction, line, outer in instructions(code):
        if path and instruction.opname in ("LOAD_ATTR", "LOAD_METHOD"):
            path.append(instruction.argval)
            continue
        if path:
            yield path, first_line
        path, first_line = [instruction.argval] if outer and "LOAD" in instruction.opname else [], line
