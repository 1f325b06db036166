"""Mountain car (Moore, 1990; Sutton and Barto, example 10.1), with Gymnasium's numbers."""

import math

from tdlab.jit.compiler import inline
from tdlab.jit.user_rng import Rng
from tdlab.problems.simulators.simulator import Simulator

LEFT, RIGHT, GOAL = -1.2, 0.6, 0.5
TOP_SPEED = 0.07
FORCE, GRAVITY = 0.001, 0.0025

State = tuple[float, float]
"""(position, velocity)"""


@inline
def reset(rng: Rng) -> State:
    return rng.uniform(-0.6, -0.4), 0.0


@inline
def step(state: State, action: int) -> tuple[State, float, bool]:
    """The actions are to push left, to coast and to push right."""
    position, velocity = state
    velocity += (action - 1) * FORCE - math.cos(3 * position) * GRAVITY
    velocity = min(max(velocity, -TOP_SPEED), TOP_SPEED)
    position = min(max(position + velocity, LEFT), RIGHT)
    if position == LEFT and velocity < 0:
        velocity = 0.0
    return (position, velocity), -1.0, position >= GOAL and velocity >= 0


def mountain_car() -> Simulator:
    """A weak car must swing to climb a hill. Position and velocity are continuous."""
    observations = [(LEFT, RIGHT), (-TOP_SPEED, TOP_SPEED)]
    return Simulator(
        reset, step, observations=observations, actions=3, gamma=1, time_limit=200, name="mountain-car"
    )
