"""The report on what `learn_from_log` and `improve` give."""

from typing import TYPE_CHECKING, Any

import numpy as np

from tdlab.support.labels import as_text
from tdlab.views.render.document import Block, Facts, Report, Section, Shown, Table, precise
from tdlab.views.units import REWARDS, Units

if TYPE_CHECKING:
    from tdlab.learning.offline.estimate import LogEstimate

MAX_LISTED = 30
_SUBJECTS = {"log": "The log's policy", "candidate": "The candidate", "improved": "The new policy"}


def headline(found: "LogEstimate") -> str:
    """The answer in one sentence."""
    subject, (low, high) = _SUBJECTS[found.subject], found.gain_interval
    if np.isnan(found.value):
        return f"{subject} has a value in each state, but {found.name} does not show where episodes begin."
    units = Units.of(found)
    worth = f"{units.words('is worth')} {_within(found.value, *found.interval, units)}"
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
    units = Units.of(found)
    facts: dict[Any, Any] = {units.label("Value"): units.amount(found.value)}
    facts["Interval"] = _interval(*found.interval, units)
    if found.subject != "log":
        facts |= {"Gain over the log": found.gain, "Interval of the gain": _interval(*found.gain_interval)}
    else:
        facts[units.label("Reward per step")] = units.amount(found.reward_per_step)
    if found.cross_check:
        value, (low, high) = found.cross_check
        text = _within(value, low, high, units)
        facts["By propensities"] = Shown({"value": value, "low": low, "high": high}, text)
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


def _within(value: float, low: float, high: float, units: Units = REWARDS) -> str:
    """To the digits that the interval leaves meaningful."""
    width = high - low
    digits = 4
    if 0 < width < np.inf and value:
        digits = int(np.clip(np.floor(np.log10(abs(value))) - np.floor(np.log10(width)) + 2, 3, 6))
    return f"{units.amount(value, digits).text} (95% interval {_interval(low, high, units, digits).text})"


def _interval(low: float, high: float, units: Units = REWARDS, digits: int = 4) -> Shown:
    ends = [units.amount(end, digits).text for end in (low, high)][:: units.sign]
    return Shown([low, high], " to ".join(ends))


def _beyond(found: "LogEstimate") -> list[Block]:
    rows = [
        [found.rows.texts[row], as_text(found.rows.actions[action]), found.visits[row, action], widening]
        for row, action, widening in found.beyond[:10]
    ]
    return [Table(["state", "action", "visits", "widens the interval by"], rows, "pairs")] if rows else []


def _pairs(found: "LogEstimate") -> list[Block]:
    pairs, scarce, units = np.argwhere(found.visits), found.scarce, Units.of(found)
    rows = [
        [
            found.rows.texts[row],
            as_text(found.rows.actions[action]),
            found.visits[row, action],
            found.probabilities[row, action],
            units.amount(found.q[row, action]),
            ~scarce[row, action],
        ]
        for row, action in pairs[:MAX_LISTED].tolist()
    ]
    q = Shown("Q", "cost" if units.costs else "Q")
    blocks: list[Block] = [
        Table(["state", "action", "visits", "probability", q, "enough data"], rows, "pairs")
    ]
    if (more := len(pairs) - MAX_LISTED) > 0:
        blocks.append(f"{more:,} more pairs are left out; --export or table() has them all.")
    return blocks
