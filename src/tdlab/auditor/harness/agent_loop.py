"""Run the textbook's loop around an agent that has methods to act and to learn, but no loop of its own."""

import ast
import re
from collections.abc import Callable
from typing import Any

import numpy as np

from tdlab.auditor.harness import usage
from tdlab.auditor.harness.bind_arguments import Caller, parameters, required, roles
from tdlab.auditor.recording.frame_variables import frame_variables
from tdlab.auditor.recording.observations import Stop
from tdlab.auditor.variable_names import ENDING, is_later, role_of, rule_named

_ACTS = re.compile(r"act|policy|greedy|choose|select|sample|predict", re.IGNORECASE)
_NOT_EXPLORING = re.compile(
    r"best|^_*(get_)?greedy|max|predict|prob|random|optimal|valid|legal", re.IGNORECASE
)
_STARTS = re.compile(r"(agent_)?(start|begin|reset|first)(_episode|_step)?")
_BETWEEN_EPISODES = re.compile(
    r"_*((reset|clear|init|zero)\w*_(e|z|\w*traces?|elig\w*)|(on_)?(new|start|begin|end|reset|finish)_(of_)?episode"
    r"|(on_)?episode_(start|begin|end|reset))"
)
_FINISHES = re.compile(r"(^|[a-z]_)(end|final|terminal)")

Methods = dict[str, Callable[..., Any]]


class AgentLoop:
    """`learner` names the method that learns, if the user did. `excuses` is added to, as for a `Driver`."""

    def __init__(
        self, caller: Caller, agent: Any, methods: Methods, learner: str | None, excuses: dict[str, str]
    ) -> None:
        self.caller, self.agent, self.excuses = caller, agent, excuses
        learners = _learners(methods, learner, caller.job.expect)
        on_states = {n: m for n, m in methods.items() if "state" in roles(m) and "reward" not in roles(m)}
        starts = [name for name in on_states if _STARTS.fullmatch(name)]
        acts = [name for name in on_states if _ACTS.search(name) and "action" not in roles(on_states[name])]
        acts.sort(key=lambda name: bool(_NOT_EXPLORING.search(name)))
        if not learners or not (starts or acts):
            raise Stop(
                "it has no method that trains on an environment, "
                "nor one that chooses an action and one that takes a reward"
            )
        self.learn = methods[learners[0]]
        self.start, self.act = methods[(starts or acts)[0]], methods[(acts or starts)[0]]
        self.finish = next((methods[name] for name in learners if _FINISHES.search(name)), None)
        self.between = _between_episodes(agent, methods)
        self.takes, self.has_start = roles(self.learn), bool(starts)

    def run(self) -> None:
        stage, takes = self.caller.stage, self.takes
        # With a single flag there is no right way to report a time limit, so none is imposed.
        stage.truncates = "truncated" in takes or {"done", "terminated"} <= set(takes)
        hears_endings = self.finish or {"done", "terminated"} & set(takes)
        if not (self.between or self.has_start or hears_endings):
            self.excuses["traces-kept"] = "the audit found no way to tell the agent that an episode is over"
        if "action" in takes and takes.count("state") < 2:
            self.excuses["unexplained-update"] = "the agent takes no next state, so it may need more calls"
        env = self.caller.env()
        marks_none = not hears_endings and self._reads_endings()
        for _ in range(stage.watcher.budget // 4):
            self._play_episode(env, marks_none)
        attributes = getattr(self.agent, "__dict__", ())
        keeps_next = any(role_of(name) == "action" and is_later(name) for name in attributes)
        if keeps_next and takes.count("action") < 2:
            excuse = "the agent keeps a next action, which your own loop may be the one to read"
            self.excuses["redrawn-action"] = excuse

    def _play_episode(self, env: Any, marks_none: bool) -> None:
        """With `marks_none`, a terminal state is given as None."""
        tell, takes = self.caller.tell, self.takes
        for method in self.between:
            method()
        state = env.reset()[0]
        action, done = tell(self.start, state=[state]), False
        if action is None:
            action = tell(self.act, state=[state])
        takes_both_states = takes.count("state") == 2 or "action" in takes
        while not done:
            next_state, reward, terminated, truncated, _ = env.step(action)
            done = terminated or truncated
            next_state = None if terminated and marks_none else next_state
            chooses = takes.count("action") == 2 and next_state is not None
            chosen = tell(self.act, state=[next_state]) if chooses else None
            returned = tell(
                self.finish if self.finish and terminated else self.learn,
                state=[state, next_state] if takes_both_states else [next_state],
                action=[action, chosen],
                reward=[reward],
                terminated=[terminated],
                truncated=[truncated],
                done=[done],
            )
            if chosen is None and not done:
                is_action = isinstance(returned, int | np.integer | str) and not isinstance(returned, bool)
                chosen = returned if is_action else tell(self.act, state=[next_state])
            state, action = next_state, chosen

    def _reads_endings(self) -> bool:
        """For an agent that takes no flag: whether it expects None after the last step of an episode."""
        later = [
            [p.name for p in parameters(self.learn) if role_of(p.name) == role][1:]
            for role in ("state", "action")
        ]
        lines = {line for *_, line in self.learn.__code__.co_lines()}
        states, actions = (
            [other for name in names for other in usage.compared_with(name) if other.lineno in lines]
            for names in later
        )
        if any(isinstance(other, ast.Constant) and other.value is None for other in states + actions):
            return True
        tests_states = any(not name or ENDING.search(name) for name in map(usage.name_of, states))
        if tests_states and not usage.terminal_markers():
            self.excuses["terminal-bootstrap"] = "the agent tests for terminal states of its own environment"
        return False


def _learners(methods: Methods, learner: str | None, expect: str) -> list[str]:
    """The methods that take a reward, the likeliest first."""

    def order(name: str) -> tuple[bool, ...]:
        is_helper = name[0] == "_", "state" not in roles(methods[name]), "target" in name or "error" in name
        return name != learner, rule_named(name) not in (None, expect), *is_helper

    return sorted((name for name, method in methods.items() if "reward" in roles(method)), key=order)


def _between_episodes(agent: Any, methods: Methods) -> list[Callable[..., Any]]:
    between = [m for name, m in methods.items() if _BETWEEN_EPISODES.fullmatch(name) and not required(m)]
    has_traces = any(role_of(name) == "lam" for name in frame_variables([{"agent": agent}]))
    if has_traces and not between and "reset" in methods and not required(methods["reset"]):
        may_wipe_table = any(role_of(name) == "q" for name in methods["reset"].__code__.co_names)
        return [] if may_wipe_table else [methods["reset"]]
    return between
