"""The value of a policy from recorded steps alone."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from tdlab.agents.agent import Agent
from tdlab.agents.methods.q_learning import QLearning
from tdlab.agents.methods.registry import as_agent
from tdlab.errors import InputError, check_count, check_flag, check_number
from tdlab.formats.csv.reader import Source
from tdlab.formats.csv.trajectory_csv import read_log
from tdlab.learning.offline.candidate import Candidate
from tdlab.learning.offline.cross_checks import doubly_robust
from tdlab.learning.offline.estimate import LogEstimate
from tdlab.learning.offline.log_data import LogData, prepare
from tdlab.learning.offline.notes import coverage_notes, log_notes, scarcity_notes
from tdlab.learning.offline.uncertainty import Uncertainty
from tdlab.problems.labelled_outcomes import required_gamma
from tdlab.support.arrays import Floats

ENOUGH_VISITS = 30


def learn_from_log(
    source: Source,
    gamma: float | None = None,
    *,
    policy: Any = None,
    start: Any = None,
    memory: int = 1,
    remember_actions: bool = False,
    enough: int = ENOUGH_VISITS,
    columns: Mapping[str, Any] | None = None,
    bins: Any = None,
    encoding: str | None = None,
    decimal: str | None = None,
    sheet: str | None = None,
    agent: Agent | None = None,
    passes: int | None = None,
) -> LogEstimate:
    """Estimate the value of `policy`, or else of the policy that took the steps in a file or DataFrame.

    The estimate is the fixed point of Expected SARSA on the log, and has a 95% `interval`. With `memory`,
    a state is the last so many. A pair with fewer than `enough` visits is scarce. `columns` gives the
    title or titles of a role, and `bins` a count or the edges for a continuous column, by its title.
    Given an `agent`, the values are what it learns in `passes` over the log (one by default).
    """
    enough, memory = check_count("enough", enough), check_count("memory", memory)
    remember_actions = check_flag("remember_actions", remember_actions)
    agent = _checked_agent(agent, passes, policy)
    log = read_log(source, columns, bins, encoding=encoding, decimal=decimal, sheet=sheet)
    gamma = required_gamma(log.name, agent.gamma if agent and gamma is None else gamma)
    gamma = check_number("gamma", gamma, 0, 1)
    if policy is None:
        data = prepare(log, log.actions, gamma, start, memory, remember_actions, enough)
        probabilities, fit = data.behaviour, data.model.behaviour
    else:
        candidate = Candidate(log, policy)
        memory = max(memory, candidate.memory)
        remember_actions = remember_actions or candidate.remember_actions
        data = prepare(log, candidate.actions, gamma, start, memory, remember_actions, enough)
        probabilities = candidate.probabilities(data.rows)
        fit = data.model.fit(probabilities)

    model = data.model
    uncertainty = Uncertainty(model, fit, data.clusters, data.n_starts, model, fit, enough)
    v, q = np.where(model.tried.any(axis=1), fit.v, np.nan), np.where(model.tried, fit.q, np.nan)
    estimate = LogEstimate(data, "log", fit.value, uncertainty.interval, probabilities, v, q, log_notes(data))
    notes = scarcity_notes(data, estimate.scarce) if policy is None else coverage_notes(data, uncertainty)
    if np.isinf(fit.value):
        notes.append("As far as the log shows, this policy may never end an episode; give gamma below 1.")
    if policy is not None:
        gain, interval = uncertainty.gain
        pairs = np.unravel_index(uncertainty.pairs_that_widen, fit.q.shape)
        widening = np.add(*uncertainty.widening)[pairs]
        beyond = tuple(zip(pairs[0].tolist(), pairs[1].tolist(), widening.tolist(), strict=True))
        estimate = replace(estimate, subject="candidate", gain=gain, gain_interval=interval, beyond=beyond)
    if np.isfinite(fit.value) and not np.isnan(model.steps.propensity[0]) and policy is not None:
        value, (low, high) = checked = doubly_robust(data, fit, probabilities)
        estimate = replace(estimate, cross_check=checked)
        if low > estimate.interval[1] or high < estimate.interval[0]:
            notes.insert(
                0,
                f"The propensities give another value, {value:.4g} ({low:.4g} to {high:.4g}). The logged "
                "actions may have gone by something that the state leaves out; add it to the state.",
            )
    if agent is not None:
        estimate = _replayed(estimate, data, agent, check_count("passes", 1 if passes is None else passes))
        notes.append("The values are the agent's. The interval is for the log's policy, whatever the agent.")
    return replace(estimate, own_notes=tuple(notes))


def _checked_agent(agent: Agent | None, passes: int | None, policy: Any) -> Agent | None:
    if agent is None:
        if passes is not None:
            raise InputError("passes goes with an agent; give one, or leave it out for the fixed point.")
        return None
    agent = as_agent(agent)
    if isinstance(agent, QLearning):
        raise InputError(
            "Q-learning does not value the policy behind a log; leave it out, and use improve()."
        )
    if agent.remembers:
        raise InputError("the agent has memory; give memory= to learn_from_log instead.")
    if policy is not None:
        raise InputError("an agent values the log's own policy; leave out agent to value a candidate.")
    return agent


def _replayed(estimate: LogEstimate, data: LogData, agent: Agent, passes: int) -> LogEstimate:
    from tdlab.learning.learner import Learner

    model, steps = data.model, data.model.steps
    if agent.gamma not in (None, model.gamma):
        raise InputError(f"gamma is {model.gamma:g} but the agent's is {agent.gamma:g}; give only one.")
    n_rows, n_actions = model.visits.shape
    learner = Learner(replace(agent, gamma=model.gamma), n_rows, n_actions, seed=0, policy=data.behaviour)
    cut = ~steps.terminated & (np.roll(steps.first, -1) | (steps.next_state != np.roll(steps.state, -1)))
    next_action = np.where(cut, -1, np.roll(steps.action, -1))
    for _ in range(passes):
        learner.replay(
            steps.state, steps.action, steps.reward, steps.next_state, next_action, steps.terminated, cut
        )
    v: Floats = (data.behaviour * learner.q).sum(axis=1)
    return replace(
        estimate,
        value=float(model.start @ v) if model.start.any() else np.nan,
        v=np.where(model.tried.any(axis=1), v, np.nan),
        q=np.where(model.tried, learner.q, np.nan),
    )
