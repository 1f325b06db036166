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
