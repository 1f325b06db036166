"""Call code that does not run itself: a function, a class that holds an environment, or an agent."""

import inspect
import re
import sys
from collections.abc import Callable, Mapping
from typing import Any

from tdlab.auditor.harness import usage
from tdlab.auditor.harness.agent_loop import AgentLoop
from tdlab.auditor.harness.bind_arguments import Caller, required, roles
from tdlab.auditor.recording.instrument import is_users
from tdlab.auditor.variable_names import role_of, rule_named

_TRAINS = re.compile(r"sarsa|train|learn|fit|run|solve|control|episode|play|^td|^main$", re.IGNORECASE)
_ONLY_SHOWS = re.compile(r"plot|show|print|render|test|eval|save|load|draw|visual|display", re.IGNORECASE)


def _methods(thing: Any) -> dict[str, Callable[..., Any]]:
    cls = thing if isinstance(thing, type) else type(thing)
    names = [name for name in dir(cls) if name[:2] != "__" and inspect.isfunction(getattr(cls, name, None))]
    return {name: getattr(thing, name) for name in sorted(names, key=lambda name: name[0] == "_")}


def is_environment(thing: Any) -> bool:
    """Whether it is the class of an environment."""
    methods = _methods(thing) if isinstance(thing, type) else {}
    return "reset" in methods and "step" in methods and "reward" not in roles(methods["step"])


def _preference(name: str, expect: str) -> tuple[bool, bool, bool]:
    return rule_named(name) not in (None, expect), rule_named(name) is None, "episode" in name.lower()


def _is_of_a_step(name: str) -> bool:
    """Whether a parameter takes part of one transition, and not a start state or an array of rewards."""
    whole = re.search("init|start|func|matri", name) or (name.isupper() and usage.is_collection(name))
    return role_of(name) in ("reward", "state") and not whole


def _is_update(function: Any) -> bool:
    return inspect.isfunction(function) and {"state", "action", "reward"} <= set(roles(function))


def _trainers(functions: Mapping[str, Callable[..., Any]], expect: str) -> list[str]:
    names = [
        name
        for name, function in functions.items()
        if (_TRAINS.search(name) or "env" in roles(function))
        and not _ONLY_SHOWS.match(name.lstrip("_"))
        and not any(_is_of_a_step(parameter) for parameter in required(function))
    ]
    return sorted(names, key=lambda name: (*_preference(name, expect), not _TRAINS.search(name)))


def entry_points(namespace: Mapping[str, Any], expect: str) -> list[str]:
    """The user's functions and classes in a module that may learn, the likeliest first."""
    homes = {n: x.__module__ for n, x in namespace.items() if isinstance(x, type) or inspect.isfunction(x)}
    files = {name: getattr(sys.modules.get(home), "__file__", None) for name, home in homes.items()}
    own = {name: namespace[name] for name, file in files.items() if isinstance(file, str) and is_users(file)}
    classes = [
        name
        for name, cls in own.items()
        if isinstance(cls, type)
        and not is_environment(cls)
        and (_trainers(_methods(cls), expect) or any("reward" in roles(m) for m in _methods(cls).values()))
    ]
    plain = {name: f for name, f in own.items() if inspect.isfunction(f)}
    functions = _trainers(plain, expect)
    ranked = sorted(functions + classes[::-1], key=lambda name: _preference(name, expect))
    ranked += [name for name, function in plain.items() if _is_update(function) and name not in ranked]
    # What is only imported counts if it is named for the rule.
    imported = [name for name in ranked if homes[name] != namespace["__name__"]]
    defined = [name for name in ranked if name not in imported]
    return defined + [name for name in imported if rule_named(name) == expect]


class Driver:
    """Makes one target learn. `excuses` are the checks that its own loop, not the code, could be failing."""

    def __init__(self, caller: Caller) -> None:
        self.caller, self.stage, self.expect = caller, caller.stage, caller.job.expect
        self.excuses: dict[str, str] = {}

    def run(self, target: Any, method: str | None = None) -> None:
        """Make `target` learn, by the named method if there is one."""
        if isinstance(target, type):
            target = self.caller.call(target)
            if self.stage.watcher.transitions and self.stage.watcher.tables and not method:
                return  # it trains as it is built
        elif _is_update(target):  # the functions of a module make up the agent
            functions = {name: f for name, f in self.caller.namespace.items() if inspect.isfunction(f)}
            self._play(target, functions | {target.__name__: target}, target.__name__)
            return
        elif callable(target) and not _methods(target):
            result = self.caller.call(target)
            if inspect.isgenerator(result):
                result = list(result)
            if self._has_begun() or not _methods(result):
                return
            target = result  # it only built the agent
        self.stage.watcher.subjects["agent"] = target
        for name, value in getattr(target, "__dict__", {}).items():
            if role_of(name) == "epsilon" and isinstance(value, float) and 0 < value < 0.01:
                setattr(target, name, self.stage.chosen.setdefault(name, 0.25))  # or it would take too long
        methods = _methods(target)
        if "agent_init" in methods:  # RL-Glue's convention
            self.caller.call(methods["agent_init"])
        holds_env = any(role_of(name) == "env" for name in getattr(target, "__dict__", ()))
        learns = any("reward" in roles(method) for method in methods.values())
        if method and "reward" not in roles(methods[method]):
            self._train(methods[method])
            return
        for name in _trainers(methods, self.expect) if not method else ():
            if holds_env or "env" in roles(methods[name]) or not learns:
                self._train(methods[name])
                if self._has_begun():
                    return
        self._play(target, methods, method)

    def _has_begun(self) -> bool:
        return bool(self.stage.watcher.transitions or self.stage.watcher.tables)

    def _train(self, method: Callable[..., Any]) -> None:
        watcher = self.stage.watcher
        self.caller.call(method)
        if "episodes" not in roles(method):  # it may be one episode
            for _ in range(watcher.budget // 4):
                if not watcher.tables or any(table.changed > watcher.budget // 2 for table in watcher.tables):
                    break
                self.caller.call(method)

    def _play(self, agent: Any, methods: dict[str, Callable[..., Any]], learner: str | None) -> None:
        AgentLoop(self.caller, agent, methods, learner, self.excuses).run()
