"""Grids drawn as text, one character for each cell."""

from collections.abc import Mapping

import numpy as np
from numpy.typing import NDArray

from tdlab.errors import InputError, check_flag, check_number
from tdlab.problems.grids.gridworld import KING_MOVES, ROOK_MOVES, Terrain, grid_model
from tdlab.problems.labelled_outcomes import start_probabilities
from tdlab.problems.model import Model

SYMBOLS = ".#SGHC"
_LEGEND = ". (open), # (wall), S (start), G (goal), H (hole), C (cliff)"
CLIFF_REWARD = -100.0


def from_map(
    text: str,
    gamma: float | None = None,
    *,
    start: object = None,
    step_reward: float = -1.0,
    rewards: Mapping[str, float] | None = None,
    slip: float = 0.0,
    kings_moves: bool = False,
    name: str = "map",
) -> Model:
    """The model of a grid drawn with . (open), # (wall), S (start), G (goal), H (hole) and C (cliff).

    A move pays `rewards[character]` for the cell in which it ends, or else `step_reward`; a cliff or a
    hole pays -100 unless told otherwise. Any other character in `rewards` is an open cell. States are
    named (row, column). With no S and no `start`, an episode begins in any open cell. γ is 1 by default.
    """
    terrain = read_terrain(text, step_reward, rewards, name)
    rows, columns = np.nonzero(~terrain.walls)
    states = tuple(zip(rows.tolist(), columns.tolist(), strict=True))
    return grid_model(
        terrain,
        name=name,
        gamma=1.0 if gamma is None else gamma,
        moves=KING_MOVES if check_flag("kings_moves", kings_moves) else ROOK_MOVES,
        slip=slip,
        states=states,
        start=None if start is None else start_probabilities(name, states, start),
    )


def read_terrain(
    text: str, step_reward: float = -1.0, rewards: Mapping[str, float] | None = None, name: str = "map"
) -> Terrain:
    """Read a map. Blank lines, spaces and the case of S, G, H and C do not matter."""
    paid = {"C": CLIFF_REWARD, "H": CLIFF_REWARD} | _checked_rewards(name, {} if rewards is None else rewards)
    cells = _cells(name, text, SYMBOLS + "".join(paid))
    terrain = Terrain(
        np.full(cells.shape, check_number("step_reward", step_reward)),
        *(cells == symbol for symbol in "#SGHC"),
    )
    for symbol, reward in paid.items():
        terrain.rewards[cells == symbol] = reward
    if not terrain.starts.any():
        terrain.starts[:] = ~(terrain.walls | terrain.goals | terrain.holes | terrain.cliffs)
    if not terrain.starts.any():
        raise InputError(f"{name} has no cell to start in; mark one with S.")
    return terrain


_UPPER_CASE = str.maketrans(SYMBOLS.lower(), SYMBOLS)


def _checked_rewards(name: str, rewards: Mapping[str, float]) -> dict[str, float]:
    if not isinstance(rewards, Mapping) or any(len(str(symbol)) != 1 for symbol in rewards):
        raise InputError(
            f"{name}: rewards is {rewards!r}; give a reward for each character, as in {{'G': 10, '$': 1}}."
        )
    if "#" in rewards:
        raise InputError(f"{name}: rewards has '#', but no move ends in a wall; leave it out.")
    return {
        str(symbol).translate(_UPPER_CASE): check_number(f"the reward for {symbol!r}", reward)
        for symbol, reward in rewards.items()
    }


def _cells(name: str, text: str, known: str) -> NDArray[np.str_]:
    rows: list[str] = []
    for number, line in enumerate(text.splitlines(), 1):
        row = "".join(line.split()).translate(_UPPER_CASE)
        if unknown := row.translate(dict.fromkeys(map(ord, known))):
            raise InputError(
                f"{name}, line {number}: {unknown[0]!r} is not a kind of cell; use {_LEGEND}, "
                "or give it a reward in `rewards`."
            )
        if row and rows and len(row) != len(rows[0]):
            raise InputError(
                f"{name}, line {number}: this row has {len(row):,} cells and the first has {len(rows[0]):,}; "
                "make them equal, writing . for an open cell."
            )
        if row:
            rows.append(row)
    if not rows:
        raise InputError(f"{name} is empty; draw a grid with {_LEGEND}.")
    return np.array(rows).view("U1").reshape(len(rows), -1)
