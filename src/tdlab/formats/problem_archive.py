"""A problem as the content of an archive, and back."""

from dataclasses import replace

import numpy as np

from tdlab.errors import check_count, check_number
from tdlab.problems import Problem
from tdlab.problems.build_model import build_model
from tdlab.problems.builtin.registry import BUILT_IN
from tdlab.problems.grids.geometry import Grid
from tdlab.problems.live_environment import Box, Sampled
from tdlab.problems.model import Model, Outcomes, Starts
from tdlab.problems.simulators.simulator import Simulator
from tdlab.support.archive import Content, checked_array, expect
from tdlab.support.label_json import pack_labels, unpack_labels
from tdlab.support.labels import MAX_NUMBERED


def pack_problem(problem: Problem) -> Content:
    """A model in full; of any other problem, only its description, which is enough for a built-in."""
    content: Content = {name: getattr(problem, name) for name in ("name", "gamma", "time_limit", "notes")}
    content["actions"] = pack_labels(problem.actions)
    if isinstance(problem.observations, Box):
        content["box"] = np.array([problem.observations.low, problem.observations.high], np.float64)
    elif not isinstance(problem, Model) or problem.hidden:
        content["observations"] = pack_labels(problem.observations)
    if not isinstance(problem, Model):
        content["simulation_size"] = problem.simulation_size
        content["identity"] = dict(problem.identity)
        content["built_in"] = _is_built_in(problem)
    else:
        content["states"] = pack_labels(problem.states)
        content["outcomes"], content["starts"] = problem.outcomes._asdict(), problem.starts._asdict()
        content["grid"] = problem.grid and vars(problem.grid)
        content |= {"costs": True} if problem.costs else {}
    return content


def _is_built_in(problem: Sampled) -> bool:
    """Whether its name brings it back. A user's own simulator may be made of a built-in's functions."""
    if not (isinstance(problem, Simulator) and problem.program.built_in and problem.name in BUILT_IN):
        return False
    original = BUILT_IN[problem.name]()
    return (original.observations, original.actions) == (problem.observations, problem.actions)


def unpack_problem(content: Content) -> Problem:
    expect([isinstance(text, str) for text in (content["name"], *content["notes"])], "a name is not text")
    limit = content["time_limit"]
    common: Content = {
        "name": content["name"],
        "gamma": check_number("gamma", content["gamma"], 0, 1),
        "actions": unpack_labels(content["actions"]),
        "time_limit": None if limit is None else check_count("the time limit", limit),
        "notes": tuple(content["notes"]),
    }
    if "states" not in content:
        if content["built_in"]:
            return replace(
                BUILT_IN[content["name"]](), gamma=common["gamma"], time_limit=common["time_limit"]
            )
        common["simulation_size"] = check_count("the simulator's size", content["simulation_size"], 0, 10**6)
        common["identity"] = dict(content.get("identity", {}))
        expect([isinstance(part, str) for part in common["identity"].values()], "its identity is not text")
    if "box" in content:
        low, high = checked_array(content["box"], np.float64, 2, None)
        expect(len(low) and (low <= high).all(), "its bounds are out of order")
        return Sampled(observations=Box(tuple(low.tolist()), tuple(high.tolist())), **common)
    if "observations" in content:
        common["observations"] = unpack_labels(content["observations"])
    return _unpack_model(content, common) if "states" in content else Sampled(**common)


def _unpack_model(content: Content, common: Content) -> Model:
    states, hidden = unpack_labels(content["states"]), "observations" in common
    n_states = len(states)
    n_actions = len(common["actions"])
    n_seen = len(common.get("observations", states))
    outcomes = Outcomes(
        **_columns(content["outcomes"], pair=n_states * n_actions, next_state=n_states, observation=n_seen)
    )
    starts = Starts(**_columns(content["starts"], state=n_states, observation=n_seen + hidden))
    expect(n_states <= len(outcomes.pair) and (not hidden or n_seen <= MAX_NUMBERED), "it lacks outcomes")
    if not hidden:
        expect(outcomes.observation == outcomes.next_state, "a state is seen as another")
        expect(starts.observation == starts.state, "a start is seen as another")
    columns = outcomes._asdict()
    state, action = np.divmod(columns.pop("pair"), n_actions)
    grid = None if content["grid"] is None else _unpack_grid(content["grid"], n_states, n_actions)
    model = build_model(
        states=states, state=state, action=action, start=starts, grid=grid, **columns, **common
    )
    expect(np.array_equal(model.outcomes.pair, outcomes.pair), "its outcomes are out of order")
    expect(len(model.starts.state) == len(starts.state), "a start has probability 0")
    # Building may divide by a sum that is 1 but for rounding, and a resumed run must draw the very same.
    return replace(model, outcomes=outcomes, starts=starts, costs=content.get("costs") is True)


def _columns(content: Content, **counts: int) -> Content:
    """Arrays of one length. Those in `counts` are indices."""
    length = len(content["probability"])
    types = dict.fromkeys(counts, np.int64) | {"terminated": np.bool_}
    expect(content["probability"] > 0, "an outcome has probability 0")
    return {
        name: checked_array(column, types.get(name, np.float64), length, below=counts.get(name))
        for name, column in content.items()
    }


def _unpack_grid(content: Content, n_states: int, n_actions: int) -> Grid:
    cells = checked_array(content["states"], np.int64, None, None)
    expect((cells >= -1) & (cells < n_states), "its grid shows a state that is not there")
    return Grid(
        cells,
        checked_array(content["moves"], np.int64, n_actions, 2),
        checked_array(content["goals"], np.bool_, *cells.shape),
        checked_array(content["hazards"], np.bool_, *cells.shape),
    )
