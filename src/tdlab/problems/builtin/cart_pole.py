"""The cart and pole (Barto, Sutton and Anderson, 1983), with Gymnasium's numbers."""

import math

from tdlab.jit.compiler import inline
from tdlab.jit.user_rng import Rng

GRAVITY, CART_MASS, POLE_MASS, HALF_LENGTH = 9.8, 1.0, 0.1, 0.5
MASS, MOMENT = CART_MASS + POLE_MASS, POLE_MASS * HALF_LENGTH
FORCE, SECONDS = 10.0, 0.02
MAX_POSITION, MAX_ANGLE = 2.4, 12 * 2 * math.pi / 360

State = tuple[float, float, float, float]
"""(position, velocity, angle, angular velocity)"""


@inline
def reset(rng: Rng) -> State:
    return (
        rng.uniform(-0.05, 0.05),
        rng.uniform(-0.05, 0.05),
        rng.uniform(-0.05, 0.05),
        rng.uniform(-0.05, 0.05),
    )


@inline
def step(state: State, action: int) -> tuple[State, float, bool]:
    """One step of Euler's method. The actions are to push left and to push right."""
    position, velocity, angle, spin = state
    sin, cos = math.sin(angle), math.cos(angle)
    push = ((2 * action - 1) * FORCE + MOMENT * spin**2 * sin) / MASS
    angular = (GRAVITY * sin - cos * push) / (HALF_LENGTH * (4 / 3 - POLE_MASS * cos**2 / MASS))
    linear = push - MOMENT * angular * cos / MASS
    position, angle = position + SECONDS * velocity, angle + SECONDS * spin
    fallen = abs(position) > MAX_POSITION or abs(angle) > MAX_ANGLE
    return (position, velocity + SECONDS * linear, angle, spin + SECONDS * angular), 1.0, fallen
