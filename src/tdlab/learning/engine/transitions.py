"""Recorded steps as transitions for the compiled step."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from tdlab.agents.features.coder import Coder
from tdlab.agents.features.tabular import Rows
from tdlab.errors import InputError
from tdlab.kernels.run_state import DRAW, GOES_ON, TERMINATES, TRANSITION, TRUNCATES
from tdlab.problems.build_model import LARGEST_REWARD


def transitions_from_columns(rows: Rows | Coder, *columns: ArrayLike) -> tuple[Any, Any]:
    """The columns of `Learner.replay` as checked transitions, and the place of each step among them."""
    if isinstance(rows, Coder):
        raise InputError("replay takes discrete observations; call update for each continuous one.")
    try:
        arrays = np.broadcast_arrays(*(np.ravel(np.asarray(column, np.float64)) for column in columns))
    except (TypeError, ValueError) as error:
        raise InputError(f"replay takes columns of numbers, all of one length ({error}).") from None
    states, actions, rewards, next_states, next_actions, terminated, truncated = arrays
    terminated, truncated = terminated != 0, truncated != 0
    next_states, next_actions = np.where(terminated, 0, next_states), np.where(terminated, 0, next_actions)
    begins = np.roll(terminated | truncated, 1)
    begins[:1] = True
    for name, column, low, high in (
        ("state", states, 0, (rows.empty >> rows.bits) - 1),
        ("action", actions, 0, len(rows.actions) - 1),
        ("reward", rewards, -LARGEST_REWARD, LARGEST_REWARD),
        ("next state", next_states, 0, (rows.empty >> rows.bits) - 1),
        ("next action", next_actions, np.where(truncated, DRAW, 0), len(rows.actions) - 1),
    ):
        wrong = np.flatnonzero(
            ~((column >= low) & (column <= high)) | ((name != "reward") & (column != np.floor(column)))
        )
        if len(wrong):
            raise InputError(
                f"step {wrong[0]}: the {name} {column[wrong[0]]:.15g} is out of range; correct it."
            )
    if not rows.remembers:
        taken = rows.legal[states.astype(int), actions.astype(int)]
        taken &= (
            terminated
            | (next_actions == DRAW)
            | rows.legal[next_states.astype(int), next_actions.astype(int)]
        )
        if not taken.all():
            raise InputError(
                f"step {taken.argmin()} takes an action that is illegal in its state; correct it."
            )
    broken = ~begins & ((states != np.roll(next_states, 1)) | (actions != np.roll(next_actions, 1)))
    if broken.any():
        raise InputError(
            f"step {broken.argmax()} does not follow from the one before; mark that one truncated."
        )

    place = np.arange(len(states)) + np.cumsum(begins)
    transitions = np.zeros(len(states) + begins.sum(), TRANSITION)
    transitions["kind"][place] = np.select([terminated, truncated], [TERMINATES, TRUNCATES], GOES_ON)
    transitions["reward"][place] = rewards
    for field, first, later in (
        ("observation", states, next_states),
        ("forced_action", actions, next_actions),
    ):
        transitions[field][place[begins] - 1] = first[begins]
        transitions[field][place] = later
    return transitions, place
