"""What makes a problem without a model the same problem: a digest of each part of what made it."""

import inspect
import itertools
import sys
from collections.abc import Iterator, Mapping
from types import FunctionType
from typing import Any

from tdlab.jit.bytecode import instructions
from tdlab.jit.user_digest import digest, holds_code
from tdlab.problems.live_stepping import layers

Identity = Mapping[str, str]
"""From the name of a part, as a message gives it, to its digest."""

_PYTHON = f"{sys.implementation.cache_tag}:"
_TRANSPARENT = ("OrderEnforcing", "PassiveEnvChecker", "RecordEpisodeStatistics")
_IGNORED = ("env", "spec", "cached_spec", "saved_kwargs", "np_random", "np_random_seed", "render_mode")


def identity_of(parts: Mapping[str, Any]) -> dict[str, str]:
    """The digest of code is marked with the Python that took it, since bytecode differs between versions."""
    return {name: _PYTHON * holds_code(value) + digest(value) for name, value in parts.items()}


def differences(old: Identity, new: Identity) -> list[str]:
    """The parts that differ, among those that both know."""
    return [
        name
        for name, value in old.items()
        if new.get(name, value) != value and (":" not in value or value.startswith(_PYTHON))
    ]


def environment_parts(env: Any, unplayed: bool = False) -> dict[str, Any]:
    """Its options, wrappers, code and attributes. Unless it is `unplayed`, not those that playing changes."""
    *wrappers, bare = (layer for layer in layers(env) if type(layer).__name__ not in _TRANSPARENT)
    parts: dict[str, Any] = {}
    if spec := getattr(bare, "spec", None):
        given = inspect.signature(type(bare)).parameters.values()
        options = {option.name: option.default for option in given if option.default is not option.empty}
        parts |= {f"option {name}": value for name, value in (options | spec.kwargs).items()}
        parts.pop("option render_mode", None)
    parts["wrappers"] = [type(layer).__name__ for layer in wrappers]
    for depth, layer in enumerate([bare, *reversed(wrappers)]):
        owner = f"{type(layer).__name__}{f' {depth}' if depth else ''}"
        parts[f"{owner} code" if depth else "code"] = type(layer)
        skipped = {*(() if unplayed else _state_attributes(type(layer)))}
        for name, value in getattr(layer, "__dict__", {}).items():
            if name not in skipped and name.lstrip("_") not in _IGNORED:
                parts[f"{owner}.{name}"] = value
    return parts


def _state_attributes(kind: type) -> Iterator[str]:
    """Those that a method other than `__init__` assigns, assigns into, or calls a method of."""
    for base in kind.__mro__:
        for name, method in vars(base).items():
            if not isinstance(method, FunctionType) or name == "__init__":
                continue
            loaded: list[str] = []
            steps = [(step, line) for step, line, _ in instructions(method.__code__)]
            for (before, earlier), (step, line) in itertools.pairwise(steps):
                loaded = loaded if line == earlier else []
                if step.opname in ("STORE_ATTR", "STORE_SUBSCR", "STORE_SLICE", "DELETE_SUBSCR"):
                    yield from (*loaded, step.argval)
                elif step.opname in ("LOAD_ATTR", "LOAD_METHOD"):
                    loaded.append(step.argval)
                    if before.opname == "LOAD_ATTR" and (
                        step.opname == "LOAD_METHOD" or "NULL" in step.argrepr
                    ):
                        yield before.argval
                elif step.opname == "STORE_FAST" and before.opname == "LOAD_ATTR":
                    yield before.argval  # an alias, through which it may be changed
