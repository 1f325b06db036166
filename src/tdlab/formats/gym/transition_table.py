"""The table that a Gymnasium environment publishes as `P`, and whether it is the truth."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import gymnasium
import numpy as np
from gymnasium.envs.toy_text import CliffWalkingEnv, FrozenLakeEnv, TaxiEnv

from tdlab.errors import InputError
from tdlab.formats.gym.to_gymnasium import ModelEnv
from tdlab.formats.outcome_lists import OutcomeColumns
from tdlab.problems.build_model import build_model
from tdlab.problems.grids.geometry import Grid
from tdlab.problems.grids.gridworld import ROOK_MOVES
from tdlab.problems.labelled_outcomes import as_floats
from tdlab.problems.live_environment import Box, Live
from tdlab.problems.live_stepping import layers, mask_method, unwrapped
from tdlab.problems.model import Model
from tdlab.support.labels import Numbering

_TRUE_TO_TABLE = (CliffWalkingEnv, FrozenLakeEnv, TaxiEnv, ModelEnv)
_HARMLESS_WRAPPERS = (
    gymnasium.Wrapper,
    gymnasium.wrappers.OrderEnforcing,
    gymnasium.wrappers.PassiveEnvChecker,
    gymnasium.wrappers.RecordEpisodeStatistics,
    gymnasium.wrappers.TimeLimit,
)


def runs_known_code(bare: Any) -> bool:
    """Whether this environment is known to do nothing but sample its table."""
    return behaves_as(bare, _TRUE_TO_TABLE)


def meddling_wrapper(env: Any) -> str | None:
    """The name of the first wrapper that can change what the bare environment does."""
    *wrappers, _ = layers(env)
    return next((type(one).__name__ for one in wrappers if not behaves_as(one, _HARMLESS_WRAPPERS)), None)


def why_not_the_table(env: Any, problem: Live, trust_table: bool) -> str | None:
    """The reason to step an environment, or None if its table is the truth."""
    bare = unwrapped(env)
    if isinstance(bare, ModelEnv):
        if not (problem.action_mask or bare.model.legal.all()):
            return "its table has only the legal actions"
    elif not isinstance(getattr(bare, "P", None), Mapping) or not hasattr(bare, "initial_state_distrib"):
        return "it publishes no table (P and initial_state_distrib)"
    if wrapper := meddling_wrapper(env):
        return f"the wrapper {wrapper} can change what its table says"
    if problem.action_mask and mask_method(env):
        return "its action_masks() are not in its table"
    if isinstance(problem.observations, Box):
        return "its observations are continuous"
    if isinstance(bare, TaxiEnv) and bare.fickle_passenger and bare.fickle_probability > 0:
        return "a fickle passenger is not in its table"
    if not (trust_table or runs_known_code(bare)):
        return "it has a step or reset of its own, which its table may not match (trust_table=True uses it)"
    return None


def published_model(bare: Any, problem: Live) -> Model:
    """The model of a bare environment's table, with the name, spaces and limit found for `problem`."""
    if isinstance(bare, ModelEnv):
        return replace(bare.numbered_model(), time_limit=problem.time_limit)
    assert not isinstance(problem.observations, Box)
    columns = OutcomeColumns(f"{problem.name}, P")
    columns.add_table(bare.P)
    state_number = Numbering("observation", problem.observations)
    action_number = Numbering("action", problem.actions)
    try:
        state = np.array([state_number(state) for state in columns.state], np.int64)
        next_state = np.array([state_number(state) for state in columns.next_state], np.int64)
        action = np.array([action_number(action) for action in columns.action], np.int64)
    except InputError as error:
        raise InputError(f"{problem.name}: P does not fit the environment's spaces: {error}") from None
    kept: Any = slice(None)
    if problem.action_mask and isinstance(bare, TaxiEnv):
        kept = np.array([bare.action_mask(label) for label in problem.observations])[state, action] != 0
    return build_model(
        name=problem.name,
        gamma=problem.gamma,
        states=problem.observations,
        actions=problem.actions,
        state=state[kept],
        action=action[kept],
        next_state=next_state[kept],
        probability=np.array(columns.probability)[kept],
        reward=np.array(columns.reward)[kept],
        terminated=np.array(columns.terminated)[kept],
        start=as_floats(f"{problem.name}: initial_state_distrib", bare.initial_state_distrib).ravel(),
        time_limit=problem.time_limit,
        grid=_grid(bare, len(problem.observations), problem.n_actions),
    )


def behaves_as(layer: Any, classes: tuple[type[Any], ...]) -> bool:
    """Whether `step` and `reset` are those of one of the classes, replaced by no subclass or assignment."""
    return any(
        isinstance(layer, known) and all(_is_original(layer, known, name) for name in ("step", "reset"))
        for known in classes
    )


def _is_original(layer: Any, known: type[Any], name: str) -> bool:
    owner = next(base for base in known.__mro__ if name in vars(base))
    function = getattr(getattr(layer, name), "__func__", None)
    # A patch on the class itself shows only in where its code was written.
    written_in = getattr(function, "__globals__", {}).get("__name__")
    return function is vars(owner)[name] and written_in == owner.__module__


def _grid(bare: Any, n_states: int, n_actions: int) -> Grid | None:
    if isinstance(bare, FrozenLakeEnv):
        cells = np.asarray(bare.desc)
        goals, hazards, moves = cells == b"G", cells == b"H", ["left", "down", "right", "up"]
    elif isinstance(bare, CliffWalkingEnv):
        goals, hazards, moves = np.zeros(bare.shape, np.bool_), bare._cliff.copy(), list(ROOK_MOVES)
        goals[-1, -1] = True
    else:
        return None
    if (goals.size, len(moves)) != (n_states, n_actions):  # a subclass has changed the spaces
        return None
    directions = np.array([ROOK_MOVES[move] for move in moves])
    return Grid(np.arange(n_states).reshape(goals.shape), directions, goals, hazards)
