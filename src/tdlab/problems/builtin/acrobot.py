"""The acrobot (Sutton and Barto, first edition, section 11.3), with Gymnasium's numbers.

Both links have mass, length and moment of inertia 1, and their centres of mass at half their length.
"""

import math

from tdlab.jit.compiler import inline
from tdlab.jit.user_rng import Rng

GRAVITY, SECONDS = 9.8, 0.2
TOP_SPEEDS = 4 * math.pi, 9 * math.pi

State = tuple[float, float, float, float]
"""The angle of the upper link and that of the joint, then their velocities."""


@inline
def reset(rng: Rng) -> State:
    return rng.uniform(-0.1, 0.1), rng.uniform(-0.1, 0.1), rng.uniform(-0.1, 0.1), rng.uniform(-0.1, 0.1)


@inline
def step(state: State, action: int) -> tuple[State, float, bool]:
    """One step of the classical Runge-Kutta method. The actions are torques of −1, 0 and 1 at the joint."""
    slope = total = _slope(state, action - 1)
    for reach, weight in ((0.5, 2.0), (0.5, 2.0), (1.0, 1.0)):
        slope = _slope(_plus(state, reach * SECONDS, slope), action - 1)
        total = _plus(total, weight, slope)
    upper, joint, upper_speed, joint_speed = _plus(state, SECONDS / 6, total)
    upper_speed = min(max(upper_speed, -TOP_SPEEDS[0]), TOP_SPEEDS[0])
    joint_speed = min(max(joint_speed, -TOP_SPEEDS[1]), TOP_SPEEDS[1])
    reached = -math.cos(upper) - math.cos(upper + joint) > 1
    return (_wrapped(upper), _wrapped(joint), upper_speed, joint_speed), reached - 1.0, reached


@inline
def observe(state: State) -> tuple[float, ...]:
    upper, joint, upper_speed, joint_speed = state
    return math.cos(upper), math.sin(upper), math.cos(joint), math.sin(joint), upper_speed, joint_speed


@inline
def _slope(state: State, torque: float) -> State:
    upper, joint, upper_speed, joint_speed = state
    sin, cos = math.sin(joint), math.cos(joint)
    d1, d2 = 3.5 + cos, 1.25 + cos / 2
    phi2 = GRAVITY / 2 * math.sin(upper + joint)
    phi1 = -(joint_speed / 2 + upper_speed) * joint_speed * sin + 1.5 * GRAVITY * math.sin(upper) + phi2
    joint_gain = (torque + d2 / d1 * phi1 - upper_speed**2 * sin / 2 - phi2) / (1.25 - d2**2 / d1)
    return upper_speed, joint_speed, -(d2 * joint_gain + phi1) / d1, joint_gain


@inline
def _plus(a: State, scale: float, b: State) -> State:
    return a[0] + scale * b[0], a[1] + scale * b[1], a[2] + scale * b[2], a[3] + scale * b[3]


@inline
def _wrapped(angle: float) -> float:
    return angle if abs(angle) <= math.pi else (angle + math.pi) % math.tau - math.pi
