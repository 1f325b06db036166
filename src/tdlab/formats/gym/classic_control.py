"""CartPole, MountainCar and Acrobot as compiled simulators, where those agree with the real environment."""

from copy import copy
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from gymnasium.envs.classic_control import AcrobotEnv, CartPoleEnv, MountainCarEnv

from tdlab.jit.compiler import inline
from tdlab.problems.builtin import acrobot, cart_pole, mountain_car
from tdlab.problems.live_environment import Box, Live
from tdlab.problems.simulators.simulator import Simulator

CHECKED_STEPS = 200


@inline
def _seen_of_cart(state: Any) -> Any:
    """Gymnasium observes in single precision."""
    return np.float32(state[0]), np.float32(state[1]), np.float32(state[2]), np.float32(state[3])


@inline
def _seen_of_car(state: Any) -> Any:
    return np.float32(state[0]), np.float32(state[1])


@inline
def _seen_of_acrobot(state: Any) -> Any:
    seen = acrobot.observe(state)
    return _seen_of_cart(seen) + _seen_of_car(seen[4:])


class _Equations(NamedTuple):
    module: Any
    observe: Any
    actions: int
    reach: tuple[float, ...]
    """How far from 0 each part of the state is checked."""
    limits: dict[str, Any]
    """The attributes of which a small change would show in few states."""


_EQUATIONS = {
    CartPoleEnv: _Equations(
        cart_pole,
        _seen_of_cart,
        2,
        (2.6, 3, 0.25, 3),
        {"x_threshold": cart_pole.MAX_POSITION, "theta_threshold_radians": cart_pole.MAX_ANGLE},
    ),
    MountainCarEnv: _Equations(
        mountain_car,
        _seen_of_car,
        3,
        (1.3, 0.08),
        {"goal_position": mountain_car.GOAL, "goal_velocity": 0},
    ),
    AcrobotEnv: _Equations(acrobot, _seen_of_acrobot, 3, (3.1, 3.1, 12, 28), {}),
}


def compiled_form(bare: Any, known: type, problem: Live) -> Simulator | None:
    """None where the environment, of the `known` class, has been set to do something else."""
    equations, box = _EQUATIONS[known], problem.observations
    if not (isinstance(box, Box) and problem.actions == range(equations.actions)):
        return None
    if any(getattr(bare, name) != value for name, value in equations.limits.items()):
        return None
    if not _agrees(copy(bare), equations, box):
        return None
    simulator = Simulator(
        equations.module.reset,
        equations.module.step,
        observe=equations.observe,
        observations=list(zip(box.low, box.high, strict=True)),
        actions=equations.actions,
        gamma=problem.gamma,
        time_limit=problem.time_limit,
        name=problem.name,
    )
    note = (
        f"The environment is compiled from its equations, which gave what it gives in {CHECKED_STEPS} random "
        "states; live=True steps the environment itself."
    )
    return replace(simulator, notes=(note,), identity=problem.identity)


def _agrees(env: Any, equations: _Equations, box: Box) -> bool:
    """Whether it starts as the equations do from the same random numbers, and steps as they do."""
    env.render_mode, rng = None, np.random.default_rng(0)
    for number in range(CHECKED_STEPS):
        first, _ = env.reset(seed=number)
        start = equations.observe(equations.module.reset(np.random.default_rng(number)))
        state = tuple(rng.uniform(-1, 1, len(equations.reach)) * equations.reach)
        action = number % equations.actions
        env.state = np.array(state)
        seen, *theirs, _ = env.step(action)
        after, reward, terminated = equations.module.step(state, action)
        ours = [*start, *equations.observe(after), reward, terminated, False]
        inside = terminated or all(np.clip(seen, box.low, box.high) == seen)
        if len(seen) != len(start) or not (
            inside and np.allclose([*first, *seen, *theirs], ours, 1e-6, 1e-7)
        ):
            return False
    return True
