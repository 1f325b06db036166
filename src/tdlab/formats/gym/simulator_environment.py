"""A compiled simulator as a Gymnasium environment."""

from functools import partial
from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces
from gymnasium.envs.registration import EnvSpec

from tdlab.problems.live_environment import Box
from tdlab.problems.simulators.simulator import Simulator
from tdlab.support.labels import Numbering, as_key


class SimulatorEnv(gymnasium.Env[Any, Any]):
    """Actions are numbered from 0 in the order listed; `step` also takes an action's name."""

    def __init__(self, simulator: Simulator) -> None:
        self.simulator = simulator
        self.observation_space = _space(simulator)
        self.action_space = spaces.Discrete(simulator.n_actions)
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
        return self._player.reset(int(self.np_random.integers(2**63)))

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        if self._steps is None:
            raise gymnasium.error.ResetNeeded("call reset before step.")
        if isinstance(as_key(action), int):
            action = self.simulator.actions[self._number_of(action)]
        observation, reward, terminated, _, info = self._player.step(action)
        self._steps += 1
        limit = self.simulator.time_limit
        return observation, reward, terminated, limit is not None and self._steps >= limit, info


def _space(simulator: Simulator) -> spaces.Space[Any]:
    low, high, _ = simulator.program.ranges
    if isinstance(simulator.observations, Box):
        return spaces.Box(low, high, dtype=np.float64)
    parts = [
        spaces.Discrete(int(last - first) + 1, start=int(first))
        for first, last in zip(low, high, strict=True)
    ]
    return parts[0] if isinstance(simulator.observations, range) else spaces.Tuple(parts)
