"""A scripted environment, made so that each rule leaves different numbers in the table.

Transitions ignore the action. In the main script rewards are continuous, and episodes end in turn on a state
whose row is filled, at a time limit, and on a state that is never left. The script for ties alternates
episodes with no reward, which keep a row tied, and episodes with a constant one, which make nonzero ties.
"""

import random
import sys
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import count
from typing import Any, NamedTuple

import gymnasium
import numpy as np
from gymnasium.envs.registration import find_highest_version, make, parse_env_id
from gymnasium.error import UnregisteredEnv
from gymnasium.spaces import Discrete

from tdlab.auditor.harness import usage
from tdlab.auditor.harness.model_stub import model_part
from tdlab.auditor.recording.instrument import is_users
from tdlab.auditor.recording.observations import Transition
from tdlab.auditor.recording.q_snapshots import atoms
from tdlab.auditor.recording.watcher import Watcher
from tdlab.auditor.variable_names import role_of

_STATES = 7
_EVALUATION = 150
_TIE_REWARD = -0.75


class Convention(NamedTuple):
    """Whether `reset` also returns info, and how many values `step` returns."""

    reset_info: bool
    values: int


CONVENTIONS = [Convention(*c) for c in ((True, 5), (False, 4), (False, 5), (True, 4), (False, 3))]


@dataclass
class Stage:
    """What the probes of one run share."""

    watcher: Watcher
    seed: int
    convention: Convention = CONVENTIONS[0]
    size: tuple[int, int] = (16, 4)  # states and actions, where no real environment is named
    ties: bool = False
    truncates: bool = True
    stretch: int = 1  # how many times longer than usual the episodes are
    is_real: bool = False  # `make` plays the real environment, to see if the probe is what broke the code
    probes: list["Probe"] = field(default_factory=list)
    episodes: Iterator[int] = field(default_factory=count)
    # What the audit made up for, or put up with:
    chosen: dict[str, Any] = field(default_factory=dict)  # arguments that pick the rule, or were set
    options: int = 0  # how many values such an argument has
    invented: dict[str, Any] = field(default_factory=dict)  # arguments and attributes that nothing explains
    skipped: list[BaseException] = field(default_factory=list)  # failed imports and statements
    needed: list[BaseException] = field(default_factory=list)  # the failed imports that were then used

    def make(self, id: Any = None, *_: Any, **options: Any) -> "Probe":
        """Replaces `gymnasium.make`: a probe with the spaces and attributes of the real environment."""
        options.pop("render_mode", None)
        real = None
        with suppress(UnregisteredEnv):  # its package may be missing
            real = None if id is None else _real(id, options)
        self.probes.append(Probe(self, real))
        return self.probes[-1]


class _Real(NamedTuple):
    env: Any
    states: list[Any]
    terminals: list[Any]


_made: dict[str, _Real] = {}


def _real(env_id: Any, options: dict[str, Any]) -> _Real:
    """The real environment, with some states that an episode passes through and those on which it ends."""
    key = repr((env_id, options))
    if key not in _made:
        if isinstance(env_id, str) and ":" not in env_id and env_id not in gymnasium.registry:
            namespace, name, _ = parse_env_id(env_id)  # a retired version has its successor's spaces
            if name == "FrozenLake8x8" or (version := find_highest_version(namespace, name)) is not None:
                env_id = f"{name}-v{1 if name == 'FrozenLake8x8' else version}"
        options.pop("new_step_api", None)
        env = make(env_id, **options | {"disable_env_checker": True})
        _made[key] = _Real(env, _wander(env), _terminals(env))
    return _made[key]


def _terminals(env: Any) -> list[Any]:
    if not type(env.unwrapped).__module__.startswith("gymnasium.envs.toy_text"):
        return []
    rows = getattr(env.unwrapped, "P", {}).values()
    return sorted(
        {int(state) for row in rows for listed in row.values() for _, state, _, ends in listed if ends}
    )


def _wander(env: Any) -> list[Any]:
    if is_users(getattr(sys.modules.get(type(env.unwrapped).__module__), "__file__", "")):
        env.observation_space.seed(0)  # the user's own may follow either convention, so it is not stepped
        seen = {atoms(state): state for state in (env.observation_space.sample() for _ in range(100))}
    else:
        env.action_space.seed(0)
        seen, state = {}, env.reset(seed=0)[0]
        for _ in range(400):
            seen[atoms(state)] = state
            state, _, terminated, truncated, _ = env.step(env.action_space.sample())
            if terminated or truncated:
                state = env.reset()[0]
    states = list(seen.values())
    return states[:: max(1, len(states) // (_STATES + 1))][: _STATES + 1]


class _Space(Discrete):
    """The space of an environment that is not named. Home-made ones give a count, a list or a method."""

    def __index__(self) -> int:
        return int(self.n)

    __len__ = __index__

    def __getitem__(self, index: int) -> int:
        return range(self.n)[index]

    def __call__(self, *_: Any) -> list[int]:
        return list(range(self.n))


def _name(state: Any) -> Any:
    return state[0] if len(state) == 1 else state


class Probe(gymnasium.Env[Any, Any]):
    """The environment that audited code is given."""

    def __init__(self, stage: Stage, real: _Real | None) -> None:
        self._stage, self._real = stage, real
        self._random = random.Random(stage.seed * 1000 + len(stage.probes))
        n_states, n_actions = stage.size
        self.observation_space = real.env.observation_space if real else _Space(n_states)
        self.action_space = real.env.action_space if real else _Space(n_actions)
        self.action_space.seed(stage.seed)
        self.spec = real.env.spec if real else None
        states = real.states if real else [*range(min(n_states - 1, _STATES)), n_states - 1]
        self.knows_terminals = bool(real and real.terminals)
        self.is_named = real is not None
        self._terminals = real.terminals if real and real.terminals else states[-1:]
        self._states = states[:_STATES] if self.knows_terminals else states[:-1] or states
        self._script: Iterator[tuple[Any, float, bool, bool]] = iter(())
        self._episode = self._played = 0
        self.s = self._states[0]
        self._markers = [] if real else usage.terminal_markers()
        self._played_env = real.env if real and stage.is_real else None

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__") or "_real" not in vars(self):
            raise AttributeError(name)
        if name in ("state", "current_state", "env"):
            return self if name == "env" else self.s
        if self._real and self._real.env.has_wrapper_attr(name):
            return self._real.env.get_wrapper_attr(name)
        space = (
            self.observation_space if role_of(name) == "n_states" or name == "states" else self.action_space
        )
        if isinstance(space, Discrete) and role_of(name) in ("n_states", "n_actions"):
            return int(space.n)
        if isinstance(space, Discrete) and name in ("states", "actions"):
            return _Space(space.n) if usage.is_called(name) else list(range(space.n))
        if name == "_max_episode_steps":
            return 200
        if not self._real and (part := model_part(name, self._stage.size, self._stage.seed)) is not None:
            vars(self)[name] = self._stage.invented[f"env.{name}"] = part
            return part
        raise AttributeError(f"the audit's environment has no attribute {name!r}")

    def seed(self, seed: int | None = None) -> list[int | None]:
        return [seed]

    def render(self, *_: Any, **__: Any) -> Any:
        return ""

    def reset(self, *_: Any, **__: Any) -> Any:
        self._episode = next(self._stage.episodes)
        self._played += 1
        if self._played_env:
            self.s = self._played_env.reset(seed=self._random.getrandbits(32))[0]
        elif self._stage.ties:
            self.s = self._states[self._played % 2 % len(self._states)]
            self._script = self._tie_script()
        else:
            self.s = self._random.choice(self._states)
            self._script = self._main_script()
        return (_copy(self.s), self._info()) if self._stage.convention.reset_info else _copy(self.s)

    def step(self, *arguments: Any, **named: Any) -> Any:
        watcher, action = self._stage.watcher, [*arguments, *named.values()][-1]  # the state may come first
        if self._played_env:
            state, reward, terminated, truncated, _ = self._played_env.step(action)
        else:
            watcher.before_step()
            # Code that ignores an ending goes on to another.
            state, reward, terminated, truncated = next(self._script, None) or self._ending(-0.5)
            before, after, chosen = (_name(atoms(key)) for key in (self.s, state, action))
            watcher.transitions.append(
                Transition(before, chosen, reward, after, terminated, truncated, self._episode)
            )
        self.s, info = state, self._info()
        state = self._markers[0] if terminated and self._markers else state
        if self._stage.convention.values == 5:
            return _copy(state), reward, terminated, truncated, info
        info["TimeLimit.truncated"] = truncated
        return (_copy(state), reward, terminated or truncated, info)[: self._stage.convention.values]

    def _info(self) -> dict[str, Any]:
        return {"prob": 1.0, "action_mask": np.ones(getattr(self.action_space, "n", 0), np.int8)}

    def _ending(self, reward: float) -> tuple[Any, float, bool, bool]:
        return self._random.choice(self._terminals), reward, True, False

    def _elsewhere(self) -> Any:
        return self._random.choice([state for state in self._states if state is not self.s] or self._states)

    def _main_script(self) -> Iterator[tuple[Any, float, bool, bool]]:
        # Rewards are mostly negative, so that a greedy agent tries every action and fills its rows.
        watcher = self._stage.watcher
        length = 1 if watcher.hurrying else self._random.randint(3, 8 * max(1, self._stage.stretch))
        # An episode with no learning may be an evaluation, which takes many steps to prove greedy.
        for step in range(max(length, _EVALUATION)):
            if step >= length and not 2 <= watcher.unchanged < 4 * _EVALUATION:
                break
            yield self._elsewhere(), self._random.gauss(-1, 1), False, False
        reward, turn = self._random.gauss(-1, 1), self._played % 3
        truncated = turn == 2 and self._stage.truncates
        yield (self._elsewhere(), reward, not truncated, truncated) if turn else self._ending(reward)

    def _tie_script(self) -> Iterator[tuple[Any, float, bool, bool]]:
        if self._played % 2:
            yield self._random.choice(self._states[2:] or self._states), _TIE_REWARD, False, False
            yield self._ending(_TIE_REWARD)
        else:
            yield self.s, 0.0, False, False
            yield self._ending(0.0)


def _copy(state: Any) -> Any:
    return state.copy() if isinstance(state, np.ndarray) else state
