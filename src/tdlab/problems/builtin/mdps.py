"""Small built-in problems in which the agent sees the state."""

import numpy as np

from tdlab.errors import check_count, check_flag, check_number
from tdlab.problems.build_model import build_model
from tdlab.problems.grids.gridworld import KING_MOVES, ROOK_MOVES, Terrain, check_grid_fits, grid_model
from tdlab.problems.grids.text_maps import CLIFF_REWARD
from tdlab.problems.model import Model


def tiny(noise: float = 0.0) -> Model:
    """Four states and two actions: small enough to work through by hand.

    `noise` is the standard deviation of Gaussian noise on every reward.
    """
    next_state = np.array([[1, 2], [3, 0], [0, 3]])
    return build_model(
        name="tiny",
        gamma=0.9,
        states=range(4),
        actions=range(2),
        state=[[0], [1], [2]],
        action=[0, 1],
        next_state=next_state,
        reward=[[0, 0], [1, 0], [0, 2]],
        noise=check_number("noise", noise, 0),
        terminated=next_state == 3,
    )


def cliff_walking(height: int = 4, width: int = 12, slip: float = 0.0) -> Model:
    """The shortest route runs along a cliff, so an agent that explores does better to keep away.

    `slip` is the probability that a move goes to one side or the other instead.
    """
    height, width = check_count("height", height, 2), check_count("width", width, 2)
    check_grid_fits(f"cliff-walking on {height:,} × {width:,} cells", height * width, ROOK_MOVES, slip)
    terrain = Terrain.blank(height, width)
    terrain.starts[-1, 0] = terrain.goals[-1, -1] = terrain.cliffs[-1, 1:-1] = True
    terrain.rewards[terrain.cliffs] = CLIFF_REWARD
    return grid_model(terrain, name="cliff-walking", slip=slip)


def windy_gridworld(kings_moves: bool = False, gusty: bool = False) -> Model:
    """A crosswind pushes the agent up on its way to the goal.

    `kings_moves` adds the diagonals. With `gusty`, the wind is one stronger or one weaker, each a third
    of the time.
    """
    terrain = Terrain.blank(7, 10)
    terrain.starts[3, 0] = terrain.goals[3, 7] = True
    return grid_model(
        terrain,
        name="windy-gridworld",
        moves=KING_MOVES if check_flag("kings_moves", kings_moves) else ROOK_MOVES,
        wind=np.array([0, 0, 0, 1, 1, 1, 2, 2, 1, 0]),
        gusty=check_flag("gusty", gusty),
    )
