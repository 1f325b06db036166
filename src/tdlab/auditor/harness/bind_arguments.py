"""Call a function whose parameters are known only by their names."""

import inspect
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np

from tdlab.auditor.harness.load_source import Stop
from tdlab.auditor.harness.probe_env import Stage
from tdlab.auditor.variable_names import is_later, mentions, role

_SETTINGS = {"alpha": 0.3, "gamma": 0.9, "lam": 0.7, "epsilon": 0.25, "temperature": 1.0}


@lru_cache
def _parameters(function: Callable[..., Any]) -> list[inspect.Parameter]:
    try:
        parameters = inspect.signature(function).parameters.values()
    except (TypeError, ValueError):
        return []
    return [p for p in parameters if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD) and p.name != "self"]


def roles(function: Callable[..., Any]) -> list[str | None]:
    return [role(parameter.name) for parameter in _parameters(function)]


def required(function: Callable[..., Any]) -> list[str]:
    return [p.name for p in _parameters(function) if p.default is p.empty]


class _Settings(dict[str, Any]):
    """A bundle of settings that has whatever is asked of it, as a key or as an attribute."""

    def __init__(self, supply: Callable[[str], Any]) -> None:
        super().__init__()
        self._supply = supply

    def __missing__(self, name: str) -> Any:
        if (value := self._supply(name)) is inspect.Parameter.empty:
            raise KeyError(name)
        return self.setdefault(name, value)

    def __getattr__(self, name: str) -> Any:
        return object.__getattribute__(self, name) if name[0] == "_" else self[name]

    def get(self, name: str, default: Any = None) -> Any:
        return (
            self[name]
            if role(name) in ("n_states", "n_actions") or (default is None and role(name))
            else default
        )


@dataclass
class Caller:
    """Fills in arguments. `settings` are the user's stated values, and `namespace` is the code's module."""

    stage: Stage
    settings: Mapping[str, float]
    namespace: Mapping[str, Any]
    agent_class: type | None = None
    own_env: Any = None

    def env(self) -> Any:
        if self.own_env is None:
            self.own_env = self.stage.probes[0] if self.stage.probes else self.stage.make()
        return self.own_env

    def call(self, function: Callable[..., Any], given: Mapping[str, Any] = {}) -> Any:
        positional, named = [], {}
        for parameter in _parameters(function):
            value = given[parameter.name] if parameter.name in given else self._argument(parameter)
            if value is parameter.empty:
                name = getattr(function, "__name__", "it")
                raise Stop(f"the audit cannot tell what to give {name} for {parameter.name!r}")
            if parameter.kind is parameter.POSITIONAL_ONLY:
                positional.append(value)
            elif value is not parameter.default:
                named[parameter.name] = value
        return function(*positional, **named)

    def _argument(self, parameter: inspect.Parameter) -> Any:
        name, default, part = parameter.name, parameter.default, role(parameter.name)
        if part and part in self.settings:
            return self.settings[part]
        if part == "env" and not isinstance(default, str):
            return self.env()
        if part == "episodes" and not re.search("print|log|every|eval|test|decay|warm", name):
            return self.stage.watcher.budget // 4
        if part == "epsilon" and isinstance(default, float) and default < 0.1:
            return _SETTINGS[part]  # the rules differ only where the agent explores
        if default is not parameter.empty:
            return default
        if part in _SETTINGS:
            return _SETTINGS[part]
        if part in ("q", "n_states", "n_actions") or re.fullmatch(r"\w*(actions|states|_space)", name):
            env = self.env()
            sizes = {"n_states": int(env.observation_space.n), "n_actions": int(env.action_space.n)}
            if part == "q":
                return np.zeros(tuple(sizes.values()))
            if name.endswith("_space"):
                return env.action_space if "act" in name else env.observation_space
            return (
                sizes[part]
                if part in sizes
                else list(range(sizes["n_actions" if "act" in name else "n_states"]))
            )
        return self._guess(name, parameter.empty)

    def _guess(self, name: str, unknown: Any) -> Any:
        if name == "agent" and self.agent_class:
            return self.call(self.agent_class)
        for spelling in (name, name.upper()):
            if spelling in self.namespace:
                return self.namespace[spelling]
        if re.search("decay", name):
            return 0.999
        for part, value in _SETTINGS.items():
            if mentions(name, part):
                return value / 3 if re.search("min|end|final", name) else value
        if re.search("info|config|cfg|params|args|options|settings", name):
            return _Settings(
                lambda key: self._argument(inspect.Parameter(key, inspect.Parameter.KEYWORD_ONLY))
            )
        guesses = {
            "steps?|horizon|^T$": 2 * self.stage.watcher.budget,
            "^e$": _SETTINGS["epsilon"],
            "^env_?(name|id)$": "FrozenLake-v1",
            "seed": self.stage.seed,
            "rng": np.random.default_rng(self.stage.seed),
            "render|verbose|plot|debug": False,
            "train": True,
        }
        return next((value for pattern, value in guesses.items() if re.search(pattern, name)), unknown)

    def tell(self, method: Callable[..., Any], **values: list[Any]) -> Any:
        """Call a method of an agent. Of two parameters with one role, the first is the earlier."""
        given: dict[str, Any] = {}
        for part, offered in values.items():
            names = sorted((p.name for p in _parameters(method) if role(p.name) == part), key=is_later)
            given |= zip(names, offered, strict=False)
        return self.call(method, given)
