"""Rewards on the states that a user names as terminal."""

import numpy as np

from tdlab.errors import InputError, check_flag
from tdlab.support.arrays import Bools, Floats, Ints
from tdlab.support.labels import Labels, quoted


def pays_on_leaving(
    name: str, states: Labels, terminal: Bools, state: Ints, reward: Floats, paid: bool | None
) -> Bools:
    """The terminal states in which the agent takes one last step, for its reward.

    Russell and Norvig pay a terminal state's reward, and Sutton and Barto do not, so the user has to say.
    """
    rewarded = terminal[state] & (reward != 0)
    if paid is None and rewarded.any():
        raise InputError(
            f"{name}: the terminal state {quoted(states[state[rewarded][0]])} has the reward "
            f"{reward[rewarded][0]:g}. Give terminal_rewards=True to pay it once, as a last step, or "
            "terminal_rewards=False to drop it; or put it on the transitions into that state."
        )
    if paid is None or not check_flag("terminal_rewards", paid):
        return np.zeros_like(terminal)
    return np.bincount(state[rewarded], minlength=len(terminal)) > 0
