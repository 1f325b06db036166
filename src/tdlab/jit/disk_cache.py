"""Keeping compiled code on disk, and never serving it stale.

An entry is keyed on its function's file and on all that this file imports at its top, directly or not.
"""

import functools
import hashlib
import re
import sys
import types
from contextlib import suppress
from pathlib import Path
from typing import Any

from numba.core.caching import FunctionCache, NullCache

_IMPORT = re.compile(r"^from (\S+) import (\([^)]*\)|.*)", re.MULTILINE)


class _ForgivingCache(FunctionCache):
    """A file that is damaged, or cannot be written, costs a compilation and nothing more."""

    def load_overload(self, signature: Any, context: Any) -> Any:
        try:
            return super().load_overload(signature, context)
        except Exception:  # unpickling a damaged file can raise anything
            with suppress(OSError):
                self.flush()
            return None

    def save_overload(self, signature: Any, data: Any) -> None:
        with suppress(Exception):
            super().save_overload(signature, data)


def cache_for(function: Any) -> Any:
    try:
        return _ForgivingCache(function)
    except RuntimeError:  # no folder that could hold the cache is writable
        return NullCache()


def renamed(function: Any, *key: Any) -> Any:
    """A copy whose name, and so whose cache file, is its own.

    Numba's cache watches only the entry point's file, and two processes that store different signatures
    under one name can swap them. So `key` should hold a digest of the sources, and the signature.
    """
    constants = [cell.cell_contents for cell in function.__closure__ or ()]
    digest = hashlib.sha256(repr((constants, key)).encode()).hexdigest()[:16]
    copy = types.FunctionType(function.__code__, function.__globals__, closure=function.__closure__)
    copy.__qualname__ = f"{function.__name__}_{digest}"
    return copy


@functools.cache
def source_digest(*modules: str, salt: str = "") -> str:
    """Changes with these modules, and with whatever they import from tdlab or from their own folders."""
    files = Path(__file__).parent, *(Path(sys.modules[name].__file__ or "") for name in modules)
    roots = tuple(str(file.parent) for file in files)
    found: dict[str, bytes] = {}
    waiting = list(modules)
    while waiting:
        name = waiting.pop()
        file = getattr(sys.modules.get(name), "__file__", None) or ""
        if name not in found and file.endswith(".py") and file.startswith(roots):
            found[name], imported = _digest_and_imports(file)
            waiting += imported
    return hashlib.sha256(b"".join([salt.encode(), *map(found.__getitem__, sorted(found))])).hexdigest()[:16]


@functools.cache
def _digest_and_imports(file: str) -> tuple[bytes, list[str]]:
    source = Path(file).read_bytes()
    imported = []
    for origin, names in _IMPORT.findall(source.decode()):
        imported += [origin, *(f"{origin}.{name}" for name in re.findall(r"\w+", names))]
    return hashlib.sha256(source).digest(), imported


@functools.cache
def loop_digest() -> str:
    """For the parts of the learning loop, which call their arguments' methods without importing them."""
    package = Path(__file__).parents[1]
    files = sorted(
        file for folder in ("jit", "kernels", "agents") for file in (package / folder).rglob("*.py")
    )
    return hashlib.sha256(b"".join(file.read_bytes() for file in files)).hexdigest()[:16]
