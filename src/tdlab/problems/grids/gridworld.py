"""Models of walking on a grid, built for all cells at once."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from tdlab.errors import check_number
from tdlab.problems.build_model import build_model, build_starts, check_model_fits
from tdlab.problems.grids.geometry import Grid
from tdlab.problems.model import Model
from tdlab.support.arrays import Bools, Floats, Ints
from tdlab.support.labels import Labels

Moves = Mapping[str, tuple[int, int]]
"""The (down, right) direction of each action."""

ROOK_MOVES: Moves = {"up": (-1, 0), "right": (0, 1), "down": (1, 0), "left": (0, -1)}
KING_MOVES: Moves = {
    **ROOK_MOVES,
    "up-right": (-1, 1),
    "down-right": (1, 1),
    "down-left": (1, -1),
    "up-left": (-1, -1),
}


@dataclass(frozen=True, eq=False)
class Terrain:
    """What lies in each cell. Every array is (height, width)."""

    rewards: Floats
    """Paid for a move that ends in the cell."""
    walls: Bools
    starts: Bools
    goals: Bools
    holes: Bools
    """These end the episode as goals do, but are drawn as hazards."""
    cliffs: Bools
    """These send the agent back to a start, and the episode goes on."""

    @classmethod
    def blank(cls, height: int, width: int, reward: float = -1.0) -> "Terrain":
        """Open ground, for the caller to mark."""
        return cls(np.full((height, width), reward), *np.zeros((5, height, width), np.bool_))

    def grid(self, moves: Moves = ROOK_MOVES) -> Grid:
        """The states are the cells that are not walls, numbered row by row."""
        states = np.where(self.walls, -1, np.cumsum(~self.walls).reshape(self.walls.shape) - 1)
        return Grid(states, np.array(list(moves.values())), self.goals, self.holes | self.cliffs)


def landings(
    grid: Grid, slip: float = 0.0, wind: Ints | None = None, gusty: bool = False
) -> tuple[Ints, Floats]:
    """Where moves end, as (states, actions, ways) state numbers, and the probability of each way.

    A move goes to either side with probability `slip` / 2. `wind` pushes up, by the column moved from; gusts
    make it one stronger or one weaker, each a third of the time. Edges and walls block.
    """
    slip = check_number("slip", slip, 0, 1)
    height, width = grid.states.shape
    down, right = grid.moves.T
    headings = [(1 - slip, down, right), (slip / 2, -right, down), (slip / 2, right, -down)]
    gusts = (-1, 0, 1) if gusty else (0,)
    ways = [
        (probability / len(gusts), *move, gust)
        for probability, *move in headings
        if probability
        for gust in gusts
    ]
    probabilities, downs, rights, extras = (np.array(part) for part in zip(*ways, strict=True))

    rows, columns = (index[:, None, None] for index in np.nonzero(grid.states >= 0))
    if wind is not None:
        rows = rows - np.where(wind[columns] != 0, wind[columns] + extras, 0)
    cells = np.clip(rows + downs.T, 0, height - 1) * width + np.clip(columns + rights.T, 0, width - 1)
    landing = grid.states.ravel()[cells]
    np.copyto(landing, np.arange(len(landing))[:, None, None], where=landing < 0)
    return landing, probabilities


def grid_model(
    terrain: Terrain,
    *,
    name: str,
    gamma: float = 1.0,
    moves: Moves = ROOK_MOVES,
    slip: float = 0.0,
    wind: Ints | None = None,
    gusty: bool = False,
    states: Labels | None = None,
    start: Floats | None = None,
) -> Model:
    """The model of a terrain. Its starts are equally likely, unless `start` gives probabilities."""
    grid, is_state = terrain.grid(moves), ~terrain.walls
    states = range(is_state.sum()) if states is None else states
    check_grid_fits(name, len(states), moves, slip, gusty)
    landing, probabilities = landings(grid, slip, wind, gusty)
    ends = (terrain.goals | terrain.holes)[is_state]
    if start is None:
        start = terrain.starts[is_state] / terrain.starts.sum()
    starts = build_starts(name, states, start)

    acting = np.flatnonzero(~ends)
    pair = np.repeat(acting[:, None] * len(moves) + np.arange(len(moves)), len(probabilities))
    next_state = landing[acting].ravel()
    probability = np.tile(probabilities, len(acting) * len(moves))
    reward = terrain.rewards[is_state][next_state]

    falls = terrain.cliffs[is_state][next_state]
    if (n_starts := len(starts.state)) > 1:
        check_model_fits(name, len(pair) + int(falls.sum()) * n_starts, "use fewer starts or cliffs")
        entries = np.repeat(np.arange(len(pair)), np.where(falls, n_starts, 1))
        pair, next_state, falls = pair[entries], next_state[entries], falls[entries]
        probability, reward = probability[entries], reward[entries]
    next_state[falls] = np.resize(starts.state, falls.sum())
    probability[falls] *= np.resize(starts.probability, falls.sum())

    state, action = np.divmod(pair, len(moves))
    return build_model(
        name=name,
        gamma=gamma,
        states=states,
        actions=tuple(moves),
        state=state,
        action=action,
        next_state=next_state,
        probability=probability,
        reward=reward,
        terminated=ends[next_state],
        start=starts,
        grid=grid,
    )


def check_grid_fits(name: str, n_cells: int, moves: Moves, slip: float, gusty: bool = False) -> None:
    n_outcomes = n_cells * len(moves) * (3 if slip else 1) * (3 if gusty else 1)
    check_model_fits(name, n_outcomes, "use a smaller grid")
