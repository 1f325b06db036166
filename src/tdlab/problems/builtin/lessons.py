"""Small problems from Sutton and Barto, each made to show one thing about a method."""

import numpy as np

from tdlab.errors import check_count, check_number
from tdlab.problems.build_model import build_model
from tdlab.problems.model import Model


def random_walk(states: int = 19, left: float = -1.0) -> Model:
    """A walk from the middle of a line to either end. There is one action, so Q is V: a test of prediction.

    The right end pays 1 and the left end `left`. The defaults are example 7.1; 5 and 0 give example 6.2.
    """
    states = check_count("states", states, high=10**6)
    state = np.arange(1, states + 1)[:, None]
    next_state = state + np.array([-1, 1])
    return build_model(
        name="random-walk",
        gamma=1,
        states=range(states + 2),
        actions=("step",),
        state=state,
        action=0,
        next_state=next_state,
        probability=0.5,
        reward=(next_state > states) + check_number("left", left) * (next_state == 0),
        terminated=(next_state == 0) | (next_state > states),
        start=(states + 1) // 2,
    )


def maximisation_bias(bets: int = 10) -> Model:
    """Going left leads to bets that lose 0.1 on average, but the best of their noisy estimates looks good.

    It is example 6.7.
    """
    bets = check_count("bets", bets, high=10**4)
    action = np.arange(2 + bets)
    is_bet = action >= 2
    return build_model(
        name="maximisation-bias",
        gamma=1,
        states=("A", "B", "end"),
        actions=("left", "right", *(f"bet {number + 1}" for number in range(bets))),
        state=1 * is_bet,
        action=action,
        next_state=np.where(action == 0, 1, 2),
        reward=-0.1 * is_bet,
        noise=1.0 * is_bet,
        terminated=action > 0,
    )


def baird() -> Model:
    """Seven states and no reward, on which off-policy learning with features can diverge (Baird, 1995).

    `dashed` leads to any of the first six states, and `solid` to the last. It is figure 11.1.
    """
    solid = np.arange(7) == 6
    return build_model(
        name="baird",
        gamma=0.99,
        states=range(7),
        actions=("dashed", "solid"),
        state=np.arange(7)[:, None],
        action=1 * solid,
        next_state=np.arange(7),
        probability=np.where(solid, 1, 1 / 6),
        start=np.full(7, 1 / 7),
    )
