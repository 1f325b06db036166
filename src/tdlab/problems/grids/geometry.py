"""How a model's states lie on a grid, for drawing routes and maps."""

from dataclasses import dataclass

from tdlab.support.arrays import Bools, Ints


@dataclass(frozen=True, eq=False)
class Grid:
    """A picture of a model. It has no effect on learning or solving."""

    states: Ints
    """(height, width): the state in each cell, or -1 for a wall."""
    moves: Ints
    """(actions, 2): the (down, right) direction that each action aims for."""
    goals: Bools
    """(height, width)"""
    hazards: Bools
    """(height, width): cliffs, holes and other cells to keep out of."""
