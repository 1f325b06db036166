"""Where a policy goes on a grid."""

from dataclasses import dataclass

import numpy as np

from tdlab.agents.policies.tabular_policy import Policy
from tdlab.errors import InputError
from tdlab.exact.pomdp.histories import histories, histories_of
from tdlab.problems import Problem
from tdlab.problems.grids.geometry import Grid
from tdlab.problems.memory_bits import model_with
from tdlab.problems.model import Model
from tdlab.support.arrays import Bools, Ints
from tdlab.support.ragged import spread
from tdlab.views.render.document import Arrows, Block, counted

MOST_ROWS, MOST_COLUMNS = 40, 100
"""A larger grid is left to the figures."""
_ARROWS = np.array([["↖", "↑", "↗"], ["←", "o", "→"], ["↙", "↓", "↘"]])
_KEY = {"S": "start", "G": "goal", "X": "hazard", "#": "wall", "+": "more than one action, drawn evenly"}


@dataclass(frozen=True, eq=False)
class Route:
    taken: Bools
    """(states, actions): what the policy does in the states that it can reach."""
    path: Ints | None
    """The states in order, where chance plays no part."""
    ends: bool
    """Whether an episode can end."""


def grid_of(problem: Problem) -> tuple[Model, Grid]:
    if not isinstance(problem, Model) or problem.grid is None:
        raise InputError(f"{problem.name} is not a grid, so it has no map; draw its curves or its table.")
    return problem, problem.grid


def has_route(policy: Policy) -> bool:
    """One with no favourite action in most rows has no route worth showing."""
    return bool((policy.likeliest.sum(axis=1) == 1).mean() > 0.25)


def route_of(model: Model, policy: Policy | Ints) -> Route:
    """Follow a policy's likeliest actions, ties included, or one given action in each state."""
    n_actions = model.n_actions
    if isinstance(policy, Policy):
        model = model_with(model, policy.rows.actions)
        chosen, known = policy.likeliest, histories_of(model, policy.rows)
    else:
        chosen, known = np.equal.outer(policy, np.arange(model.n_actions)), histories(model)
    outcomes = model.outcomes
    n_rows = len(known.rows)

    def nodes(state: Ints, row: Ints | int, observation: Ints, action: Ints | int) -> Ints:
        next_row = known.successors[known.offsets[row] + known.rows.symbol(observation, action)]
        return np.unique(state * n_rows + next_row)

    frontier = nodes(model.starts.state, n_rows, model.starts.observation, -1)
    taken, seen = np.zeros(model.legal.shape, np.bool_), set(frontier.tolist())
    path, certain, ends = [int(frontier[0] // n_rows)], len(frontier) == 1, False
    while len(frontier):
        state, row = np.divmod(frontier, n_rows)
        node, action = np.nonzero(chosen[row])
        state, row = state[node], row[node]
        taken[state, action] = True
        owner, entry = spread(model.offsets, state * model.n_actions + action)
        landed, goes_on = outcomes.next_state[entry], ~outcomes.terminated[entry]
        path.append(int(landed[0]))
        owner, entry = owner[goes_on], entry[goes_on]
        reached = nodes(landed[goes_on], row[owner], outcomes.observation[entry], action[owner]).tolist()
        certain = certain and len(reached) <= 1 and bool((landed == landed[0]).all())
        ends = ends or not goes_on.all()
        frontier = np.array([node for node in reached if node not in seen], np.int64)
        seen.update(reached)
    return Route(
        taken.reshape(len(taken), -1, n_actions).max(axis=1), np.array(path) if certain else None, ends
    )


def route_blocks(problem: Problem, policies: dict[str, Policy | Ints]) -> list[Block]:
    """The route of each captioned policy as arrows, and their key. Nothing, unless on a grid that fits."""
    if not isinstance(problem, Model) or (grid := problem.grid) is None:
        return []
    if grid.states.shape[0] > MOST_ROWS or grid.states.shape[1] > MOST_COLUMNS:
        return []
    blocks = [_arrows(problem, grid, route_of(problem, policy), name) for name, policy in policies.items()]
    used = {character for block in blocks for line in block.lines for character in line}
    key = ", ".join(f"{character} {meaning}" for character, meaning in _KEY.items() if character in used)
    return [*blocks, key] if key else [*blocks]


def _arrows(model: Model, grid: Grid, route: Route, caption: str) -> Arrows:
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
