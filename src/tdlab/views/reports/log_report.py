"""The report on what `learn_from_log` and `improve` give."""

from typing import TYPE_CHECKING, Any

import numpy as np

from tdlab.support.labels import as_text
from tdlab.views.render.document import Block, Facts, Report, Section, Shown, Table, number, precise

if TYPE_CHECKING:
    from tdlab.learning.offline.estimate import LogEstimate

MOST_LISTED = 30
_SUBJECTS = {"log": "The log's policy", "candidate": "The candidate", "improved": "The new policy"}


def headline(found: "LogEstimate") -> str:
    """The answer in one sentence."""
    subject, (low, high) = _SUBJECTS[found.subject], found.gain_interval
    if np.isnan(found.value):
        return f"{subject} has a value in each state, but {found.name} does not show where episodes begin."
    worth = f"costs {_amount(found, found.value, found.interval)}" if found.costs else ""
    worth = worth or f"is worth {_amount(found, found.value, found.interval)}"
    if found.subject == "log":
        return f"{subject} {worth} at γ = {found.gamma:.15g}, from {found.visits.sum():,} steps."
    if low > 0:
        return f"{subject} is better than the log's by {_within(found.gain, low, high)}: it {worth}."
    if high < 0:
        return f"{subject} is worse than the log's by {_within(-found.gain, -high, -low)}: it {worth}."
    return (
        f"The log cannot tell whether {subject.lower()} is better than its own: the gain is "
        f"{_within(found.gain, low, high)}."
    )


def log_report(found: "LogEstimate") -> Report:
    facts: dict[str, Any] = {"Value": found.value, "Interval": _interval(*found.interval)}
    if found.subject != "log":
        facts |= {"Gain over the log": found.gain, "Interval of the gain": _interval(*found.gain_interval)}
    else:
        facts["Reward per step"] = found.reward_per_step
    if found.cross_check:
        value, (low, high) = found.cross_check
        facts["By propensities"] = Shown(
            {"value": value, "low": low, "high": high}, _within(value, low, high)
        )
    facts |= {"Steps": int(found.visits.sum()), "γ": precise(found.gamma)}
    facts["Pairs with too little data"] = int(found.scarce.sum())
    sections = [
        Section("Estimate", [Facts(facts)]),
        Section("Beyond the data", _beyond(found)),
        Section("Action values", _pairs(found)),
        Section("Notes", found.notes),
    ]
    data = {"value": found.value, "interval": found.interval, "bins": found.bins}
    return Report(f"{_SUBJECTS[found.subject]} on {found.name}", sections, data, answer=headline(found))


def _within(value: float, low: float, high: float) -> str:
    """To the digits that the interval leaves meaningful."""
    width = high - low
    digits = 4
    if 0 < width < np.inf and value:
        digits = int(np.clip(np.floor(np.log10(abs(value))) - np.floor(np.log10(width)) + 2, 3, 6))
    return f"{number(value, digits)} (95% interval {number(low, digits)} to {number(high, digits)})"


def _amount(found: "LogEstimate", value: float, interval: tuple[float, float]) -> str:
    return _within(-value, -interval[1], -interval[0]) if found.costs else _within(value, *interval)


def _interval(low: float, high: float) -> Shown:
    return Shown([low, high], f"{number(low)} to {number(high)}")


def _beyond(found: "LogEstimate") -> list[Block]:
    rows = [
        [found.rows.texts[row], as_text(found.rows.actions[action]), found.visits[row, action], widening]
        for row, action, widening in found.beyond[:10]
    ]
    return [Table(["state", "action", "visits", "widens the interval by"], rows, "pairs")] if rows else []


def _pairs(found: "LogEstimate") -> list[Block]:
    pairs, scarce = np.argwhere(found.visits), found.scarce
    rows = [
        [
            found.rows.texts[row],
            as_text(found.rows.actions[action]),
            *(table[row, action] for table in (found.visits, found.probabilities, found.q, ~scarce)),
        ]
        for row, action in pairs[:MOST_LISTED].tolist()
    ]
    rest = [f"{len(pairs) - MOST_LISTED:,} more pairs are left out; --export or table() has them all."]
    table = Table(["state", "action", "visits", "probability", "Q", "enough data"], rows, "pairs")
    return [table, *rest * (len(pairs) > MOST_LISTED)]
