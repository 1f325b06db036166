"""Cliff walking, which several views share."""

from tdlab.problems.builtin.mdps import cliff_walking
from tdlab.problems.grids.text_maps import CLIFF_REWARD
from tdlab.views.plots.routes import grid_of

CLIFF, GRID = grid_of(cliff_walking())
ACTIONS = [str(action) for action in CLIFF.actions]
FALLS = CLIFF.outcomes.reward == CLIFF_REWARD
MAX_STEPS = 1_000


def cell_of(state: int) -> tuple[int, int]:
    return divmod(state, len(GRID.states[0]))


def move(state: int, action: int) -> tuple[float, int, bool]:
    """The reward, the next state and whether it is terminal. Every move has one outcome."""
    table, entry = CLIFF.outcomes, CLIFF.offsets[state * CLIFF.n_actions + action]
    return float(table.reward[entry]), int(table.next_state[entry]), bool(table.terminated[entry])
