"""The value of the policy that produced a log, learned by replaying its steps."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from tdlab.agents.agent import Agent, QLearning, as_agent
from tdlab.agents.features.tabular import Rows
from tdlab.agents.policies.export import label_column
from tdlab.agents.policies.tabular_policy import Policy
from tdlab.errors import InputError, check_count, check_number
from tdlab.learning.offline.batch_td import replayed, settled
from tdlab.problems.labelled_outcomes import required_gamma, start_chances
from tdlab.support.arrays import Bools, Floats, Ints, check_fits
from tdlab.support.labels import quoted

if TYPE_CHECKING:
    import pandas as pd

    from tdlab.formats.csv.typed_columns import Source

ENOUGH_VISITS = 30


@dataclass(frozen=True, eq=False, repr=False)
class LogEstimate:
    """What a log shows of the policy behind it. Tables have a row for each state, and NaN for no data."""

    name: str
    gamma: float
    value: float
    """At the states in which the log's episodes begin, unless `start` was given."""
    reward_per_step: float
    rows: Rows
    v: Floats
    q: Floats
    visits: Ints
    scarce: Bools
    """The pairs with too little data, those never tried included."""
    notes: tuple[str, ...]

    def __repr__(self) -> str:
        head = f"{self.name}: value {self.value:.6g} at γ = {self.gamma:g}, from {self.visits.sum():,} steps."
        return "\n".join([head, *self.notes])

    def policy(self) -> Policy:
        """The policy that the log shows: each action as often as it was taken."""
        return Policy(self.rows, _shares(self.visits), self.q, self.visits)

    def table(self) -> "pd.DataFrame":
        """A row for each pair: its visits, whether they are too few, its share of the state's, and Q."""
        import pandas as pd

        state, action = np.nonzero(self.scarce | (self.visits > 0))
        columns = {
            "visits": self.visits,
            "scarce": self.scarce,
            "probability": _shares(self.visits),
            "q": self.q,
        }
        return pd.DataFrame(
            {
                "state": label_column(self.rows.observations, state),
                "action": label_column(self.rows.actions, action),
                **{title: values[state, action] for title, values in columns.items()},
            }
        )


def learn_from_log(
    source: "Source",
    gamma: float | None = None,
    *,
    start: Any = None,
    agent: Agent | None = None,
    passes: int | None = None,
    enough: int = ENOUGH_VISITS,
) -> LogEstimate:
    """Estimate the value of whatever policy took the steps in a CSV file or DataFrame.

    By default the log is replayed until the estimate settles. Given an `agent`, it is replayed `passes`
    times (once by default) with just those settings. A pair with fewer than `enough` visits is scarce.
    """
    from tdlab.formats.csv.trajectory_csv import read_log

    enough = check_count("enough", enough)
    agent = _checked_agent(agent, passes)
    log = read_log(source)
    gamma = check_number(
        "gamma", required_gamma(log.name, agent.gamma if agent and gamma is None else gamma), 0, 1
    )
    if agent is not None and agent.gamma not in (None, gamma):
        raise InputError(f"gamma is {gamma:g} but the agent's is {agent.gamma:g}; give only one.")
    steps, shape = log.steps, (len(log.states), len(log.actions))
    what = f"{log.name}, with {shape[0]:,} states and {shape[1]:,} actions,"
    check_fits(what, 100.0 * shape[0] * shape[1], "round them to fewer values")
    visits = np.bincount(steps.state * shape[1] + steps.action, minlength=shape[0] * shape[1]).reshape(shape)
    shares = _shares(visits)
    if agent is None:
        q = settled(log, gamma, shares, visits)
    else:
        q = replayed(log, agent, gamma, shares, check_count("passes", 1 if passes is None else passes))

    acted = visits.sum(axis=1) > 0
    v = np.where(acted, (shares * q).sum(axis=1), np.nan)
    starts = log.starts * acted if start is None else start_chances(log.name, log.states, start)
    if (starts * ~acted).any():
        unknown = quoted(log.states[int((starts * ~acted).argmax())])
        raise InputError(f"{log.name} shows no step from the start state {unknown}; give another start.")
    rows, scarce = Rows.plain(log.states, log.actions), (visits < enough) & acted[:, None]
    notes = [*log.notes, *_scarcity(rows, visits, scarce, enough)]
    if not starts.any():
        notes.append("The log does not show where episodes begin, so there is no one value; give start.")
    value = float(np.average(v[acted], weights=starts[acted])) if starts.any() else np.nan
    q = np.where(visits > 0, q, np.nan)
    return LogEstimate(log.name, gamma, value, log.reward_per_step, rows, v, q, visits, scarce, tuple(notes))


def _checked_agent(agent: Agent | None, passes: int | None) -> Agent | None:
    if agent is None:
        if passes is not None:
            raise InputError("passes goes with an agent; give one, or leave it out to replay until settled.")
        return None
    agent = as_agent(agent)
    if isinstance(agent, QLearning):
        raise InputError("Q-learning does not value the policy behind a log; give Sarsa or ExpectedSarsa.")
    if agent.remembers:
        raise InputError("a log is learned without memory; put what matters in its column of states.")
    return agent


def _shares(visits: Ints) -> Floats:
    weights = np.where(visits.any(axis=1, keepdims=True), visits, 1)
    shares: Floats = weights / weights.sum(axis=1, keepdims=True)
    return shares


def _scarcity(rows: Rows, visits: Ints, scarce: Bools, enough: int) -> list[str]:
    notes = []
    for kind, pairs in [
        (f"Pairs with fewer than {enough} steps, too few to trust", np.argwhere(scarce & (visits > 0))),
        ("Pairs never tried, which have no value", np.argwhere(scarce & (visits == 0))),
    ]:
        named = [
            f"({quoted(rows.observations[s])}, {quoted(rows.actions[a])})" for s, a in pairs[:5].tolist()
        ]
        more = f" and {len(pairs) - 5:,} more" if len(pairs) > 5 else ""
        if named:
            notes.append(f"{kind} ({len(pairs):,}): {', '.join(named)}{more}.")
    return notes
