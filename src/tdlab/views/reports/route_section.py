"""A policy's route on a grid, in characters."""

import numpy as np

from tdlab.agents.policies.tabular_policy import Policy
from tdlab.problems import Problem
from tdlab.problems.grids.geometry import Grid
from tdlab.problems.model import Model
from tdlab.support.arrays import Ints
from tdlab.views.plots.routes import Route, route_of
from tdlab.views.render.document import Arrows, Block, counted

MAX_ROWS, MAX_COLUMNS = 40, 100
"""A larger grid is left to the figures."""
_ARROWS = np.array([["↖", "↑", "↗"], ["←", "o", "→"], ["↙", "↓", "↘"]])
_KEY = {"S": "start", "G": "goal", "X": "hazard", "#": "wall", "+": "more than one action, drawn evenly"}


def has_route(policy: Policy) -> bool:
    """One with no favourite action in most rows has no route worth showing."""
    return bool((policy.likeliest.sum(axis=1) == 1).mean() > 0.25)


def route_blocks(problem: Problem, policies: dict[str, Policy | Ints]) -> list[Block]:
    """The route of each captioned policy as arrows, and their key. Nothing, unless on a grid that fits."""
    if not isinstance(problem, Model) or (grid := problem.grid) is None:
        return []
    if grid.states.shape[0] > MAX_ROWS or grid.states.shape[1] > MAX_COLUMNS:
        return []
    blocks = [_arrows(grid, route_of(problem, policy), name) for name, policy in policies.items()]
    used = {character for block in blocks for line in block.lines for character in line}
    key = ", ".join(f"{character} {meaning}" for character, meaning in _KEY.items() if character in used)
    return [*blocks, key] if key else [*blocks]


def _arrows(grid: Grid, route: Route, caption: str) -> Arrows:
    down, right = np.sign(grid.moves).T + 1
    n_taken = route.taken.sum(axis=1)
    marks = np.where(n_taken == 1, _ARROWS[down, right][route.taken.argmax(axis=1)], "+")
    cells = np.where(n_taken > 0, marks, "·")[grid.states]
    cells[grid.hazards], cells[grid.goals], cells[grid.states < 0] = "X", "G", "#"
    if route.path is not None:
        if len(set(route.path[:2].tolist())) > 1:  # one that stays put keeps its arrow
            cells[grid.states == route.path[0]] = "S"
        remark = counted(len(route.path) - 1, "step") if route.ends else "it goes round for ever"
    else:
        remark = "in every cell that it can reach"
    return Arrows(f"{caption} ({remark})", ["".join(line) for line in cells])
