"""What the runs of a batch have learned, as tables and policies."""

from collections.abc import Callable

import numpy as np

from tdlab.agents.agent import Agent
from tdlab.agents.exploration import epsilon_greedy, softmax
from tdlab.agents.features.tile_coder import TileCoder
from tdlab.agents.policies.linear_policy import TilePolicy
from tdlab.agents.policies.tabular_policy import Policy
from tdlab.agents.schedules import ByVisits, Schedule
from tdlab.errors import InputError, check_number
from tdlab.kernels.state import BY_VISITS, EPSILON_GREEDY, SOFTMAX
from tdlab.learning.engine.batch import Batch
from tdlab.support.arrays import Floats, Ints


def values_named(batch: Batch, name: str) -> Floats:
    """The learned values, read-only, under the name that fits them: "q", or "weights" for tiles."""
    right = "weights" if batch.variant.tilings else "q"
    if name != right:
        kind = "continuous" if batch.variant.tilings else "discrete"
        raise AttributeError(f"{kind} observations give `{right}` in place of `{name}`.")
    values = batch.values()
    values.flags.writeable = False
    return values


def policy_of(batch: Batch, run: int, epsilon: float, temperature: float | None) -> Policy | TilePolicy:
    epsilon = check_number("epsilon", epsilon, 0, 1)
    if epsilon and temperature is not None:
        raise InputError("epsilon and temperature are two ways to explore; give only one.")
    temperature = None if temperature is None else check_number("temperature", temperature, 0)
    rows, only = batch.layout.rows, slice(run, run + 1)
    values, visits = batch.values(only)[0], batch.visits(only)[0]
    if isinstance(rows, TileCoder):
        return TilePolicy(rows, values, epsilon, temperature, visits)
    probabilities = epsilon_greedy(values, epsilon) if temperature is None else softmax(values, temperature)
    return Policy(rows, probabilities, values, visits)


def last_exploration(batch: Batch) -> Floats:
    """(runs,): ε or the temperature once the last step is done; NaN where it goes by visits."""
    records = batch.records.reshape(len(batch.agents), -1)
    found = records["exploration"]["now"].copy()
    for index, agent in enumerate(batch.agents):
        if isinstance(schedule := agent.exploration, ByVisits):
            found[index] = np.nan
        elif isinstance(schedule, Schedule):
            unit = "episodes" if schedule.numbers().by_episodes else "steps"
            times, which = np.unique(records[unit][index], return_inverse=True)
            found[index] = np.array([round(schedule(time), 15) for time in times.tolist()])[which]
    levels: Floats = found.ravel()
    return levels


def last_epsilons(batch: Batch) -> Floats:
    """The same, but NaN also where the runs are not ε-greedy."""
    return np.where(batch.variant.exploration == EPSILON_GREEDY, last_exploration(batch), np.nan)


def exploring_policies(batch: Batch) -> Callable[[Ints], Floats]:
    """From some runs to (runs, rows, actions): how each would act with exploration as training left it."""
    levels = last_exploration(batch)[:, None, None]

    def policies(runs: Ints) -> Floats:
        values, level = batch.values(runs), levels[runs]
        if batch.followed is not None:
            return np.broadcast_to(batch.followed, values.shape)
        if batch.variant.exploration_kind == BY_VISITS:
            schedule = batch.records["exploration"][runs, None, None]
            visits = 1 + batch.visits(runs).sum(axis=2, keepdims=True)
            level = np.minimum(schedule["end"], schedule["start"] / visits ** schedule["rate"])
        return (softmax if batch.variant.exploration == SOFTMAX else epsilon_greedy)(values, level)

    return policies


def divergence_message(agent: Agent) -> str:
    traces = f", lam={agent.lam:g} and {agent.trace} traces" if agent.lam else ""
    remedy = (
        "lower alpha or lam, or use replacing traces"
        if agent.lam and agent.trace != "replacing"
        else "lower alpha"
    )
    return f"{agent.name} diverged with alpha={agent.alpha}{traces}; {remedy}."
