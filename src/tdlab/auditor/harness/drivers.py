"""Call code that does not run itself: a function, a class that holds an environment, or an agent."""

import ast
import inspect
import re
import sys
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from tdlab.auditor.harness import usage
from tdlab.auditor.harness.bind_arguments import Caller, parameters, required, roles
from tdlab.auditor.recording.frame_variables import frame_variables
from tdlab.auditor.recording.instrument import is_users
from tdlab.auditor.recording.observations import Stop
from tdlab.auditor.variable_names import ENDING, is_later, role, rule_named

_TRAINS = re.compile(r"sarsa|train|learn|fit|run|solve|control|episode|play|^td|^main$", re.IGNORECASE)
_ONLY_SHOWS = re.compile(r"plot|show|print|render|test|eval|save|load|draw|visual|display", re.IGNORECASE)
_ACTS = re.compile(r"act|policy|greedy|choose|select|sample|predict", re.IGNORECASE)
_NOT_EXPLORING = re.compile(
    r"best|^_*(get_)?greedy|max|predict|prob|random|optimal|valid|legal", re.IGNORECASE
)
_STARTS = re.compile(r"(agent_)?(start|begin|reset|first)(_episode|_step)?")
_BETWEEN_EPISODES = re.compile(
    r"_*((reset|clear|init|zero)\w*_(e|z|\w*traces?|elig\w*)|(on_)?(new|start|begin|end|reset|finish)_(of_)?episode"
    r"|(on_)?episode_(start|begin|end|reset))"
)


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
    return role(name) in ("reward", "state") and not whole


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
    return [name for name in ranked if name not in imported] + [
        n for n in imported if rule_named(n) == expect
    ]


class Driver:
    """Makes one target learn. `excuses` are the checks that its own loop, not the code, could be failing."""

    def __init__(self, caller: Caller, expect: str) -> None:
        self.caller, self.stage, self.expect = caller, caller.stage, expect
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
            if role(name) == "epsilon" and isinstance(value, float) and 0 < value < 0.01:
                setattr(target, name, self.stage.chosen.setdefault(name, 0.25))  # or it would take too long
        methods = _methods(target)
        if "agent_init" in methods:  # RL-Glue's convention
            self.caller.call(methods["agent_init"])
        holds_env = any(role(name) == "env" for name in getattr(target, "__dict__", ()))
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
        """Run the textbook's loop around an agent."""
        learners = sorted(
            (name for name, method in methods.items() if "reward" in roles(method)),
            key=lambda n: (n[0] == "_", "state" not in roles(methods[n]), "target" in n or "error" in n),
        )
        learners.sort(key=lambda name: (name != learner, rule_named(name) not in (None, self.expect)))
        on_states = {n: m for n, m in methods.items() if "state" in roles(m) and "reward" not in roles(m)}
        starts = [name for name in on_states if _STARTS.fullmatch(name)]
        acts = [name for name in on_states if _ACTS.search(name) and "action" not in roles(on_states[name])]
        acts.sort(key=lambda name: bool(_NOT_EXPLORING.search(name)))
        if not learners or not (starts or acts):
            raise Stop(
                "it has no method that trains on an environment, "
                "nor one that chooses an action and one that takes a reward"
            )
        learn, start, act = methods[learners[0]], methods[(starts or acts)[0]], methods[(acts or starts)[0]]
        finish = next(
            (methods[name] for name in learners if re.search("(^|[a-z]_)(end|final|terminal)", name)), None
        )
        between = [m for name, m in methods.items() if _BETWEEN_EPISODES.fullmatch(name) and not required(m)]
        has_traces = any(role(name) == "lam" for name in frame_variables([{"agent": agent}]))
        parts = roles(learn)
        if has_traces and not between and "reset" in methods and not required(methods["reset"]):
            tables = (name for name in methods["reset"].__code__.co_names if role(name) == "q")
            between = [] if any(tables) else [methods["reset"]]  # it may wipe the table instead
        # With a single flag there is no right way to report a time limit, so none is imposed.
        self.stage.truncates = "truncated" in parts or {"done", "terminated"} <= set(parts)
        if not (between or starts or finish or {"done", "terminated"} & set(parts)):
            self.excuses["traces-kept"] = "the audit found no way to tell the agent that an episode is over"
        if "action" in parts and parts.count("state") < 2:
            self.excuses["unexplained-update"] = "the agent takes no next state, so it may need more calls"
        env = self.caller.env()
        marks_none = not (finish or {"done", "terminated"} & set(parts)) and self._reads_endings(learn)
        for _ in range(self.stage.watcher.budget // 4):
            for method in between:
                method()
            state = env.reset()[0]
            action, done = self.caller.tell(start, state=[state]), False
            if action is None:
                action = self.caller.tell(act, state=[state])
            while not done:
                next_state, reward, terminated, truncated, _ = env.step(action)
                done = terminated or truncated
                next_state = None if terminated and marks_none else next_state
                chooses = parts.count("action") == 2 and next_state is not None
                chosen = self.caller.tell(act, state=[next_state]) if chooses else None
                returned = self.caller.tell(
                    finish if finish and terminated else learn,
                    state=[state, next_state]
                    if parts.count("state") == 2 or "action" in parts
                    else [next_state],
                    action=[action, chosen],
                    reward=[reward],
                    terminated=[terminated],
                    truncated=[truncated],
                    done=[done],
                )
                if chosen is None and not done:
                    is_action = isinstance(returned, int | np.integer | str) and not isinstance(
                        returned, bool
                    )
                    chosen = returned if is_action else self.caller.tell(act, state=[next_state])
                state, action = next_state, chosen
        if parts.count("action") < 2 and any(
            role(n) == "action" and is_later(n) for n in getattr(agent, "__dict__", ())
        ):
            self.excuses["redrawn-action"] = (
                "the agent keeps a next action, which your own loop may be the one to read"
            )

    def _reads_endings(self, learn: Callable[..., Any]) -> bool:
        """For an agent that takes no flag: whether it expects None after the last step of an episode."""
        later = [
            [p.name for p in parameters(learn) if role(p.name) == part][1:] for part in ("state", "action")
        ]
        lines = {line for *_, line in learn.__code__.co_lines()}
        states, actions = (
            [other for name in names for other in usage.compared_with(name) if other.lineno in lines]
            for names in later
        )
        if any(isinstance(other, ast.Constant) and other.value is None for other in states + actions):
            return True
        if (
            any(not name or ENDING.search(name) for name in map(usage.name_of, states))
            and not usage.terminal_markers()
        ):
            self.excuses["terminal-bootstrap"] = "the agent tests for terminal states of its own environment"
        return False
