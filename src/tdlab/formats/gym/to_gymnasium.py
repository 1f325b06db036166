"""Problems as Gymnasium environments."""

from dataclasses import replace
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any, cast

import gymnasium
import numpy as np
from gymnasium import spaces
from gymnasium.envs.registration import EnvSpec
from gymnasium.spaces import Discrete

from tdlab.errors import InputError
from tdlab.problems import Problem
from tdlab.problems.live_environment import Box, Live, Sampled
from tdlab.problems.model import Model
from tdlab.problems.steps_left import CountedLive
from tdlab.support.arrays import Floats
from tdlab.support.labels import Labels, Numbering, as_key

if TYPE_CHECKING:  # importing Numba takes longer than loading a table
    from tdlab.problems.simulators.simulator import Simulator


def to_gymnasium(problem: Problem) -> gymnasium.Env[Any, Any]:
    """A new environment that behaves as the problem does. A live problem gives its own."""
    if isinstance(problem, Model):
        return ModelEnv(problem)
    if isinstance(problem, CountedLive):
        raise InputError(
            f"{problem.name} is an environment already; leave out steps_left, and wrap it in "
            "gymnasium.wrappers.TimeLimit and TimeAwareObservation."
        )
    if type(problem) is Live:
        env: gymnasium.Env[Any, Any] = problem.make()
        return env
    if type(problem) is Sampled:
        raise problem.lacks_code()
    return SimulatorEnv(cast("Simulator", problem))


class ModelEnv(gymnasium.Env[int, Any]):
    """Samples a model's table. Observations and actions are numbers; `step` also takes an action's name.

    Where nothing is seen at first, `reset` gives the number after the last observation. Gymnasium lets an
    agent take any action of the space, so an illegal one counts as the first legal one, and
    `info["illegal_action"]` says so. `info["action_mask"]` marks the legal ones.
    """

    def __init__(self, model: Model) -> None:
        self.model = model
        self._actions = _numbers(model.actions)
        self._observations = _numbers(model.observations)
        if model.starts_unseen:
            self._observations = range(self._observations.start, self._observations.stop + 1)
        self.observation_space = Discrete(len(self._observations), start=self._observations.start)  # type: ignore[assignment]
        self.action_space = Discrete(len(self._actions), start=self._actions.start)
        self.spec = EnvSpec("tdlab/Model-v0", partial(ModelEnv, model), max_episode_steps=model.time_limit)
        self._start_totals = model.starts.probability.cumsum()
        self._state: int | None = None
        self._steps = 0

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[int, dict[str, Any]]:
        super().reset(seed=seed)
        starts, entry = self.model.starts, self._draw(self._start_totals)
        self._state, self._steps = starts.state.item(entry), 0
        info = {"action_mask": self.model.legal[self._state].astype(np.int8)}
        return self._observations[starts.observation.item(entry)], info

    def step(self, action: Any) -> tuple[int, float, bool, bool, dict[str, Any]]:
        if self._state is None:
            raise gymnasium.error.ResetNeeded("call reset before step.")
        model, outcomes = self.model, self.model.outcomes
        number = self._number_of(action)
        illegal = not model.legal[self._state, number]
        pair = self._state * model.n_actions + (int(model.legal[self._state].argmax()) if illegal else number)
        entry, end = model.offsets.item(pair), model.offsets.item(pair + 1)
        if end - entry > 1:
            entry += self._draw(outcomes.probability[entry:end].cumsum())
        reward, noise = outcomes.reward.item(entry), outcomes.noise.item(entry)
        if noise:
            reward += noise * self.np_random.standard_normal()
        self._state = outcomes.next_state.item(entry)
        self._steps += 1
        return (
            self._observations[outcomes.observation.item(entry)],
            reward,
            outcomes.terminated.item(entry),
            model.time_limit is not None and self._steps >= model.time_limit,
            {"action_mask": model.legal[self._state].astype(np.int8), "illegal_action": illegal},
        )

    def numbered_model(self) -> Model:
        """The model in this environment's terms, so that a policy for it can drive `step`."""
        states = self.model.states if self.model.hidden else self._observations
        return replace(self.model, states=states, observations=self._observations, actions=self._actions)

    def _draw(self, totals: Floats) -> int:
        return int(totals[:-1].searchsorted(self.np_random.random(), "right"))

    def _number_of(self, action: Any) -> int:
        return self._by_number(action) if isinstance(as_key(action), int) else self._by_name(action)

    @cached_property
    def _by_number(self) -> Numbering:
        return Numbering("action", self._actions)

    @cached_property
    def _by_name(self) -> Numbering:
        return Numbering("action", self.model.actions)


def _numbers(labels: Labels) -> range:
    return labels if isinstance(labels, range) and labels.step == 1 else range(len(labels))


class SimulatorEnv(gymnasium.Env[Any, Any]):
    """Actions are numbered from 0 in the order listed; `step` also takes an action's name."""

    def __init__(self, simulator: "Simulator") -> None:
        self.simulator = simulator
        self.observation_space = _space(simulator)
        self.action_space = Discrete(simulator.n_actions)
        limit = simulator.time_limit
        self.spec = EnvSpec("tdlab/Simulator-v0", partial(SimulatorEnv, simulator), max_episode_steps=limit)
        self._player = simulator.make()
        self._number_of = Numbering("action", range(simulator.n_actions))
        self._steps: int | None = None

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        super().reset(seed=seed)
        self._steps = 0
        observation, info = self._player.reset(int(self.np_random.integers(2**63)))
        return observation, _for_sampling(info)

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        if self._steps is None:
            raise gymnasium.error.ResetNeeded("call reset before step.")
        if isinstance(as_key(action), int):
            action = self.simulator.actions[self._number_of(action)]
        observation, reward, terminated, truncated, info = self._player.step(action)
        self._steps += 1
        limit = self.simulator.time_limit
        return (
            observation,
            float(reward),
            terminated,
            truncated or self._steps >= (limit or np.inf),
            _for_sampling(info),
        )


def _for_sampling(info: dict[str, Any]) -> dict[str, Any]:
    """`action_space.sample` takes a mask only as int8."""
    return {name: mask.astype(np.int8) for name, mask in info.items()}


def _space(simulator: "Simulator") -> spaces.Space[Any]:
    low, high, _ = simulator.ranges
    if isinstance(simulator.observations, Box):
        return spaces.Box(low, high, dtype=np.float64)
    parts = [Discrete(int(last - first) + 1, start=int(first)) for first, last in zip(low, high, strict=True)]
    return parts[0] if isinstance(simulator.observations, range) else spaces.Tuple(parts)
