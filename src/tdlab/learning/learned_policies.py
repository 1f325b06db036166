"""What the runs of a batch have learned, as tables and policies."""

from collections.abc import Callable
from copy import deepcopy

import numpy as np

from tdlab.agents.agent import Agent
from tdlab.agents.exploration import epsilon_greedy, softmax
from tdlab.agents.features.coder import Coder
from tdlab.agents.policies.linear_policy import TilePolicy
from tdlab.agents.policies.tabular_policy import Policy
from tdlab.agents.schedules import Function, Schedule, counts_visits
from tdlab.errors import InputError, check_number
from tdlab.jit.pointers import Pointer
from tdlab.kernels.behaviour.tabulate import tabulate_behaviour
from tdlab.kernels.run_state import BY_VISITS, CONSTANT, EPSILON_GREEDY, SOFTMAX
from tdlab.learning.engine.batch import Batch
from tdlab.support.arrays import Floats, Ints


def values_named(batch: Batch, name: str) -> Floats:
    """The learned values, read-only, under the name that fits them: "q", or "weights" for features."""
    right, of_matrix = "weights" if batch.spec.continuous else "q", batch.layout.matrix is not None
    if name != right and not of_matrix:
        kind = "continuous" if batch.spec.continuous else "discrete"
        raise AttributeError(f"{kind} observations give `{right}` in place of `{name}`.")
    values = batch.values() if name == right else batch.weights()[:, : batch.layout.n_features]
    values.flags.writeable = False
    return values


def policy_of(batch: Batch, run: int, epsilon: float, temperature: float | None) -> Policy | TilePolicy:
    epsilon = check_number("epsilon", epsilon, 0, 1)
    if epsilon and temperature is not None:
        raise InputError("epsilon and temperature are two ways to explore; give only one.")
    temperature = None if temperature is None else check_number("temperature", temperature, 0)
    if batch.agents[0].learns_policy and temperature is None and not epsilon:
        temperature = float(np.nan_to_num(last_exploration(batch)[run], nan=1.0))
    rows, only = batch.layout.rows, slice(run, run + 1)
    values, visits = batch.values(only)[0], batch.visits(only)[0]
    if isinstance(rows, Coder):
        return TilePolicy(rows, values, epsilon, temperature, None if batch.spec.weighted else visits)
    probabilities = epsilon_greedy(values, epsilon) if temperature is None else softmax(values, temperature)
    return Policy(rows, probabilities, values, visits)


def last_exploration(batch: Batch) -> Floats:
    """(runs,): ε or the temperature once the last step is done; NaN where it goes by visits."""
    records = batch.records.reshape(len(batch.agents), -1)
    found = records["exploration"]["now"].copy()
    for index, agent in enumerate(batch.agents):
        if counts_visits(schedule := agent.exploration):
            found[index] = np.nan
        elif isinstance(schedule, Schedule) and not isinstance(schedule, Function):
            unit = "episodes" if schedule.numbers().by_episodes else "steps"
            times, which = np.unique(records[unit][index], return_inverse=True)
            found[index] = np.array([round(schedule(time), 15) for time in times.tolist()])[which]
    levels: Floats = found.ravel()
    return levels


def last_epsilons(batch: Batch) -> Floats:
    """The same, but NaN also where the runs are not ε-greedy on Q."""
    return np.where(
        batch.spec.behaviour == EPSILON_GREEDY and not batch.spec.prefers, last_exploration(batch), np.nan
    )


def exploring_policies(batch: Batch) -> Callable[[Ints], Floats]:
    """From some runs to (runs, rows, actions): how each would act with exploration as training left it."""
    levels = last_exploration(batch)[:, None, None]

    def policies(runs: Ints) -> Floats:
        values, level = batch.values(runs), levels[runs]
        if batch.followed is not None:
            return np.broadcast_to(batch.followed, values.shape)
        if batch.behaviour_needs_code and (own := own_behaviour(batch, runs)) is not None:
            return own
        if batch.spec.exploration_kind == BY_VISITS:
            schedule = batch.records["exploration"][runs, None, None]
            visits = 1 + batch.visits(runs).sum(axis=2, keepdims=True)
            level = np.minimum(schedule["end"], schedule["start"] / visits ** schedule["rate"])
        return (softmax if batch.spec.behaviour == SOFTMAX else epsilon_greedy)(values, level)

    return policies


def has_exploring_table(batch: Batch) -> bool:
    """Whether a table can say how the runs explore. It cannot where a method draws its preferences."""
    drawn = batch.spec.prefers and batch.agents[0].source().outline.draws_preferences
    return not batch.spec.continuous and not drawn


def own_behaviour(batch: Batch, runs: Ints) -> Floats | None:
    """(runs, states, actions): the probabilities that the user's code gives, if a table can hold them."""
    if batch.saved_behaviour is not None or not has_exploring_table(batch):
        return None if batch.saved_behaviour is None else batch.saved_behaviour[runs]
    found, records = np.empty((len(runs), *batch.ever_legal.shape)), batch.records[runs]
    by_visits = counts_visits(batch.agents[0].exploration)
    records["exploration"]["now"] = last_exploration(batch)[runs]
    spec = batch.spec if by_visits else batch.spec._replace(exploration_kind=CONSTANT)
    tabulate = tabulate_behaviour if batch.agents[0].compiled else tabulate_behaviour.in_python
    # A preference may write to the method's state, which scoring must leave as it is.
    buffers, method = batch.for_kernels()[0], deepcopy(batch.method).for_kernels(batch.code.python)
    with batch.code.explaining_errors():
        for place in range(len(runs)):
            tabulate(spec, Pointer(records[place:]), buffers, method, Pointer(found[place]))
    return found


def divergence_message(agent: Agent) -> str:
    traces = f", lam={agent.lam:g} and {agent.trace} traces" if agent.lam else ""
    remedy = (
        "lower alpha or lam, or use replacing traces"
        if agent.lam and agent.trace != "replacing"
        else "lower alpha"
    )
    return f"{agent.name} diverged with alpha={agent.alpha}{traces}; {remedy}."
