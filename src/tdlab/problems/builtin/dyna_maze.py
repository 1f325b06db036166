"""The mazes of Sutton and Barto's examples 8.1 to 8.3."""

from dataclasses import replace

import numpy as np

from tdlab.errors import InputError, check_flag
from tdlab.problems.grids.text_maps import from_map
from tdlab.problems.model import Model

_PLAIN = ".......#G ..#....#. S.#....#. ..#...... .....#... ........."
_WITH_DOORS = "........G ......... ......... .#######. ......... ...S....."
_LEFT_DOOR, _RIGHT_DOOR = (3, 0), (3, 8)
_CLOSED = {"plain": (None,), "blocking": (_LEFT_DOOR, _RIGHT_DOOR), "shortcut": (_RIGHT_DOOR, None)}
"""For each layout, the door that is closed before its change and after it."""


def dyna_maze(layout: str = "plain", changed: bool = False) -> Model:
    """A maze that pays 1 at the goal and nothing on the way, where planning saves many steps.

    The layouts "blocking" and "shortcut" have a wall with a door at each end. Once `changed`, the first has
    its near door closed and its far one opened, and the second has both open. The states stay the same, so
    `resume` can carry a training on from one to the other.
    """
    if not isinstance(layout, str) or layout not in _CLOSED:
        raise InputError(f"layout is {layout!r}; give one of {', '.join(_CLOSED)}.")
    if check_flag("changed", changed) and layout == "plain":
        raise InputError("the plain maze does not change; give layout='blocking' or 'shortcut'.")
    rows = (_PLAIN if layout == "plain" else _WITH_DOORS).replace(" ", "\n")
    maze = from_map(rows, 0.95, step_reward=0, rewards={"G": 1}, name="dyna-maze")
    if (door := _CLOSED[layout][bool(changed)]) is None:
        return maze
    outcomes = maze.outcomes
    blocked = outcomes.next_state == maze.states.index(door)
    landing = np.where(blocked, outcomes.pair // maze.n_actions, outcomes.next_state)
    return replace(maze, outcomes=outcomes._replace(next_state=landing, observation=landing))
