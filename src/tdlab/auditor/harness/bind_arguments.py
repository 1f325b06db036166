"""Call a function whose parameters are known only by their names, and by how the source uses them."""

import inspect
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any

import numpy as np

from tdlab.auditor.harness import usage
from tdlab.auditor.harness.model_stub import model_part
from tdlab.auditor.harness.probe_env import Stage
from tdlab.auditor.isolation.job import Job
from tdlab.auditor.variable_names import is_later, is_plain, mentions, role_of, rule_named

_SETTINGS = {"alpha": 0.3, "gamma": 0.9, "lam": 0.7, "epsilon": 0.25, "temperature": 1.0}
_NONE = inspect.Parameter.empty


@lru_cache
def parameters(function: Callable[..., Any]) -> list[inspect.Parameter]:
    try:
        listed = inspect.signature(function).parameters.values()
    except (TypeError, ValueError):
        return []
    return [p for p in listed if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD) and p.name != "self"]


def roles(function: Callable[..., Any]) -> list[str | None]:
    return [role_of(parameter.name) for parameter in parameters(function)]


def required(function: Callable[..., Any]) -> list[str]:
    return [p.name for p in parameters(function) if p.default is _NONE]


class _Settings(dict[str, Any]):
    """A bundle of settings that has whatever is asked of it, as a key or as an attribute."""

    def __init__(self, supply: Callable[[str, Any], Any]) -> None:
        super().__init__()
        self._supply = supply

    def __missing__(self, name: str) -> Any:
        return self.setdefault(name, self._supply(name, _NONE))

    def __getattr__(self, name: str) -> Any:
        return object.__getattribute__(self, name) if name[0] == "_" else self[name]

    def get(self, name: str, default: Any = None) -> Any:
        needed = role_of(name) in ("n_states", "n_actions") or (default is None and role_of(name))
        return self[name] if needed else self._supply(name, default)


@dataclass
class Caller:
    """Fills in arguments. `namespace` is the code's module, and `option` is the value of a switch to try."""

    job: Job
    stage: Stage
    namespace: Mapping[str, Any]
    option: int = 0
    agent_class: type | None = None
    own_env: Any = None
    _known: dict[tuple[object, str], Any] = field(default_factory=dict)

    def env(self) -> Any:
        if self.own_env is None:
            self.own_env = self.stage.probes[0] if self.stage.probes else self.stage.make()
        return self.own_env

    def call(self, function: Callable[..., Any], given: Mapping[str, Any] = {}) -> Any:
        positional, named = [], {}
        for position, parameter in enumerate(parameters(function)):
            name = parameter.name
            if name not in given and (function, name) not in self._known:
                callee = getattr(function, "__name__", ""), position
                self._known[function, name] = self._argument(name, parameter.default, callee)
            value = given[name] if name in given else self._known[function, name]
            if parameter.kind is parameter.POSITIONAL_ONLY:
                positional.append(value)
            elif value is not parameter.default:
                named[name] = value
        return function(*positional, **named)

    def tell(self, method: Callable[..., Any], **values: list[Any]) -> Any:
        """Call a method of an agent. Of two parameters with one role, the first is the earlier."""
        given: dict[str, Any] = {}
        for role, offered in values.items():
            names = sorted((p.name for p in parameters(method) if role_of(p.name) == role), key=is_later)
            given |= zip(names, offered, strict=False)
        return self.call(method, given)

    def _argument(self, name: str, default: Any, callee: tuple[str, int] = ("", 0)) -> Any:
        role = role_of(name)
        if name in self.job.arguments:
            self.stage.chosen[name] = self.job.arguments[name]
            return self.job.arguments[name]
        if role and role in self.job.settings:
            return self.job.settings[role]
        if role == "env" and not isinstance(default, str):
            return self.env()
        if role == "episodes" and not re.search("print|log|every|eval|test|decay|warm|dyna|plan", name):
            return self.stage.watcher.budget // 4
        if role == "epsilon" and isinstance(default, float) and 0 < default < 0.1:
            return _SETTINGS[role]  # the rules differ only where the agent explores
        if role is None and (options := self._options(name, default)):
            self.stage.options = max(self.stage.options, len(options))
            if (value := options[self.option % len(options)]) != default:
                self.stage.chosen[name] = value
            return value
        if default is not _NONE:
            return default
        if role in _SETTINGS:
            return _SETTINGS[role]
        names_a_space = re.fullmatch(r"(\w+_)?(actions|states|space|list)", name)
        if role in ("q", "traces", "n_states", "n_actions") or name == "E" or names_a_space:
            return self._from_spaces(name)
        if name == "agent" and self.agent_class:
            return self.call(self.agent_class)
        for value in usage.values_given(*callee, name, self.namespace):
            return value
        return self._guess(name)

    def _options(self, name: str, default: Any) -> list[Any]:
        """The values of an argument that may pick the rule: the one named after it, or else all."""
        expect = self.job.expect
        if isinstance(default, bool) or default is _NONE:
            if named := rule_named(name):
                return [named == expect]
            if side := re.fullmatch("(?:is_)?(on|off)_?policy", name):
                return [(side[1] == "off") == (expect == "q-learning")]
        values = [value for value in usage.constants(name) if type(value) in (str, int)]
        if not values or not (default is _NONE or isinstance(default, str)):
            return []
        options = list(dict.fromkeys([default, *values] if default is not _NONE else values))
        fitting = [value for value in options if rule_named(str(value)) == expect]
        if not fitting and all(rule_named(str(value)) for value in values):
            return [expect]  # for the `else` of a test for another rule
        return sorted(fitting, key=lambda value: not is_plain(str(value)))[:1] or options

    def _from_spaces(self, name: str) -> Any:
        env, role = self.env(), role_of(name)
        if role in ("q", "traces") or name == "E":  # one for all the functions that take it
            shape = int(env.observation_space.n), int(env.action_space.n)
            return self._known.setdefault((None, "q" if role == "q" else "traces"), np.zeros(shape))
        space = env.action_space if role == "n_actions" or "act" in name else env.observation_space
        if usage.members(name) & {"n", "sample", "shape"}:
            return space
        counts = (
            role in ("n_states", "n_actions")
            or (name.endswith("space") and not usage.is_collection(name))
            or usage.is_count(name)
        )
        return int(space.n) if counts else list(range(space.n))

    def _guess(self, name: str) -> Any:
        if re.search("decay", name):
            return 0.999
        for role, value in _SETTINGS.items():
            if mentions(name, role):
                return value / 3 if re.search("min|end|final", name) else value
        if re.search("info|conf|cfg|params|args|options|settings", name):
            return _Settings(self._argument)
        guesses = {
            "^n(_?steps?)?$": 3,
            "steps?|horizon|^T$|per_episode": 2 * self.stage.watcher.budget,
            "^e$": _SETTINGS["epsilon"],
            "^env_?(name|id)$": "FrozenLake-v1",
            "file|path|dir|folder|name|title|label": "output",
            "seed": self.stage.seed,
            "rng": np.random.default_rng(self.stage.seed),
            "render|verbose|plot|debug": False,
            "train": True,
        }
        for pattern, guess in guesses.items():
            if re.search(pattern, name) and not (usage.is_called(name) or usage.is_collection(name)):
                return guess
        is_dict = usage.members(name) & {"keys", "items", "values", "get"}
        if usage.members(name) and not (is_dict or usage.is_collection(name)):
            return self.env()
        made = {} if is_dict else model_part(name, self.stage.size, self.stage.seed)
        self.stage.invented[name] = made if made is not None else 50 if usage.is_count(name) else 1
        return self.stage.invented[name]
