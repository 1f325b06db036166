"""Settings that do not work together, or that a method would pass over."""

from typing import Any

from tdlab.agents.schedules import ByVisits, counts_visits
from tdlab.errors import InputError


def refuse_conflicts(agent: Any, base: type) -> None:
    """`base` is the class of agents, which has the defaults."""
    outline, functions, read_by_user = agent.source()
    for name in sorted(read_by_user & agent.__dataclass_fields__.keys() - {"alpha", "gamma", "memory"}):
        if name in ("epsilon", "temperature"):
            if (agent.temperature is None) == (name == "temperature"):
                raise InputError(
                    f"{agent.title} reads self.{name}, and does not explore by it; give {name}=, or declare "
                    "a setting under another name."
                )
        elif not isinstance(value := getattr(agent, name), int | float):
            raise InputError(
                f"{agent.title} reads self.{name}, which is {value!r}; it can read only numbers."
            )
    if agent.learns_policy and (agent.epsilon is not None or agent.temperature is None or agent.ucb):
        raise InputError(f"{agent.title} explores by its own softmax policy; leave out epsilon and ucb.")
    if agent.ucb and "ucb" not in outline.settings:
        raise InputError(f"{agent.title} has a preference of its own; leave out ucb.")
    expects = agent.method == "expected-sarsa" and not agent.lam and agent.n_step == 1
    if agent.target_policy is not None and not (
        expects or outline.own_code or agent.converges_to == "target"
    ):
        raise InputError(
            f"{agent.name} does not correct for a target_policy; use one-step ExpectedSarsa, "
            "TreeBackup, Retrace, QSigma or ImportanceSampling."
        )
    if agent.converges_to == "target" and agent.n_step > 1 and outline.builds_on_td:
        raise InputError(f"{agent.title} works through traces; leave out n_step, and use lam.")
    if agent.epsilon is not None and agent.temperature is not None:
        raise InputError("epsilon and temperature are two ways to explore; give only one.")
    for name in () if outline.builds_on_td else ("lam", "n_step", "double", "average_reward"):
        if getattr(agent, name) != getattr(base, name) and name not in outline.settings:
            raise InputError(
                f"{agent.title} has an update of its own, which does not use {name}; leave {name} out, "
                "or call self.td_update(q, step) for the built-in update."
            )
    if agent.lam and agent.n_step > 1:
        raise InputError("n-step learning does not combine with λ > 0; set n_step=1 or lam=0.")
    if agent.lam and agent.double:
        raise InputError("double learning does not combine with λ > 0; leave out double, or set lam=0.")
    if agent.average_reward and agent.n_step > 1:
        raise InputError("average_reward does not combine with n-step learning; use lam.")
    if agent.average_reward and agent.gamma not in (None, 1):
        raise InputError("average_reward learns with no discount; leave out gamma.")
    if agent.trace == "true-online":
        if any(one.__qualname__ != "Sarsa.bootstrap" for one in functions.get("bootstrap", ())):
            raise InputError(f"true online traces are for SARSA, not {agent.title}; choose another trace.")
        if agent.counts_visits:
            raise InputError(
                "visit-count schedules do not combine with true online traces; schedule by time."
            )
    if outline.traced and counts_visits(agent.alpha) and not isinstance(agent.alpha, ByVisits):
        raise InputError("alpha as a function of visits does not combine with traces; use ByVisits.")
    if (agent.backoff or agent.features is not None) and counts_visits(agent.alpha):
        raise InputError(
            "a visit-count alpha does not combine with backoff or features; schedule it by time."
        )
    if agent.backoff and agent.features is not None:
        raise InputError("backoff is a choice of features itself; leave out one of the two.")
    if agent.choose_after_update and outline.needs_next_action:
        raise InputError(
            f"{agent.name} learns from A′, so must choose it first; leave out choose_after_update."
        )
