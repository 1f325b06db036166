"""A table of recorded steps, joined into episodes."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from tdlab.errors import InputError
from tdlab.formats.csv.bins import Bins
from tdlab.formats.csv.headers import Columns, column_option
from tdlab.formats.csv.reader import Source
from tdlab.formats.csv.step_order import StepOrder
from tdlab.formats.csv.typed_columns import Sheet
from tdlab.formats.csv.unused_columns import gives_costs, read_flags, read_rewards, refuse_if_unused_fits
from tdlab.support.arrays import Bools, Floats, Ints
from tdlab.support.labels import Labels, quoted

STEPS = Columns(
    required=("state", "action"),
    optional=(
        *("reward", "revenue", "cost", "next_state", "terminated", "truncated"),
        *("episode", "unit", "time", "propensity"),
    ),
)
UNKNOWN = -1
_ARRIVALS_AT_AN_ENDING = 10


class Steps(NamedTuple):
    """A log's columns, in order of time within each episode."""

    state: Ints
    action: Ints
    reward: Floats
    next_state: Ints
    """UNKNOWN where the log does not show it."""
    terminated: Bools
    episode: Ints
    """Rises wherever a step does not follow from the one before."""
    unit: Ints
    propensity: Floats
    """NaN if the log has none."""

    def where(self, chosen: Bools) -> "Steps":
        return self if chosen.all() else Steps._make(column[chosen] for column in self)

    @property
    def first(self) -> Bools:
        return np.append(True, self.episode[1:] != self.episode[:-1])[: len(self.episode)]


@dataclass(frozen=True, eq=False)
class Log:
    name: str
    states: Labels
    actions: Labels
    steps: Steps
    begins: Bools
    """The steps that begin an episode; none, if the steps are not in order."""
    state_titles: tuple[str, ...]
    bins: dict[str, list[float]]
    measured: dict[int, Floats]
    """For each part of the state that was cut into bins, its number at each step."""
    costs: bool
    notes: tuple[str, ...]


def read_log(
    source: Source, columns: Mapping[str, Any] | None = None, bins: Any = None, **options: Any
) -> Log:
    """Read steps, and put them in order. `options` say how to read a file."""
    sheet = Sheet(source, STEPS.titled(columns), **options)
    sheet.require("state")
    sheet.require("action")
    binned = Bins(sheet, bins)
    states, (state, *stated) = sheet.names("state", *["next_state"] * ("next_state" in sheet), part=binned)
    actions, (action,) = sheet.names("action", part=binned)
    terminated = read_flags(sheet, "terminated")
    shows_cuts = "next_state" in sheet or "episode" in sheet or "terminated" not in sheet
    truncated = sheet.flags("truncated") if shows_cuts else read_flags(sheet, "truncated")
    refuse_if_unused_fits(sheet, "next_state", lambda at: _could_be_next(sheet, at, terminated | truncated))
    rows = StepOrder(sheet, state, action, terminated | truncated)
    in_order = (rows.order[1:] > rows.order[:-1]).all()
    order, reward = slice(None) if in_order else rows.order, read_rewards(sheet)  # a slice copies nothing

    state, terminated = state[order], terminated[order]
    record, following = rows.record[order], np.roll(state, -1)
    ends = terminated | truncated[order] | np.append(record[1:] != record[:-1], True)
    following[ends] = UNKNOWN
    next_state = np.where(stated[0][order] == UNKNOWN, following, stated[0][order]) if stated else following
    broken = ~ends & (next_state != following)
    if "terminated" not in sheet and "terminated" not in sheet.columns.given:
        _refuse_unmarked_endings(sheet, states, state, next_state, rows)
    if broken.any():
        sheet.remarks.append(
            f"Steps not followed by one from their next state: {broken.sum():,}, the first at "
            f"{sheet.place(int(rows.order[broken.argmax()]))}. They count as cuts, not as endings."
        )
    episode = np.cumsum(np.roll(ends | broken, 1))
    propensity = _propensities(sheet)[order]
    parts = sheet.positions["state"]
    return Log(
        name=sheet.name,
        states=states,
        actions=actions,
        steps=Steps(
            state, action[order], reward[order], next_state, terminated, episode, rows.unit[order], propensity
        ),
        begins=np.roll(ends, 1) & (broken.sum() <= (~ends).sum() / 4),
        state_titles=tuple(sheet.titles[at] for at in parts),
        bins=binned.edges,
        measured={part: binned.values[at][order] for part, at in enumerate(parts) if at in binned.values},
        costs=gives_costs(sheet),
        notes=sheet.notes,
    )


def _propensities(sheet: Sheet) -> Floats:
    if "propensity" not in sheet:
        return np.broadcast_to(np.nan, len(sheet))
    propensity = sheet.numbers("propensity")
    if (wrong := (propensity <= 0) | (propensity > 1)).any():
        sheet.refuse(
            int(wrong.argmax()),
            f"the propensity is {propensity[wrong][0]:g}; give the probability of the action taken, "
            "above 0 and at most 1.",
        )
    return propensity


def _could_be_next(sheet: Sheet, at: int, ends: Bools) -> bool:
    """A column with the same states in about the same shares, which is no copy, shifted or not."""
    if len(sheet.positions["state"]) > 1:
        return False
    (codes, cells), (own_codes, own) = sheet.distinct(at), sheet.distinct(sheet.positions["state"][0])
    if not len(own) / 2 <= len(cells) <= 2 * len(own):
        return False
    number = {str(cell): code for code, cell in enumerate(own[:-1])}
    other, state = np.array([number.get(str(cell), -1) for cell in cells])[codes], own_codes
    shares = [np.bincount(column + 1, minlength=len(own)) / len(state) for column in (other, state)]
    alike = np.abs(shares[0] - shares[1]).sum() / 2 <= 0.1 + ends.mean()
    within = ~ends[:-1]
    copies = (
        (other == state).all(),
        (other[:-1] == state[1:])[within].all(),
        (other[1:] == state[:-1])[within].all(),
    )
    return bool(alike and (other >= 0).mean() >= 0.5 and not any(copies))


def _refuse_unmarked_endings(
    sheet: Sheet, states: Labels, state: Ints, next_state: Ints, rows: StepOrder
) -> None:
    if rows.record.max() > rows.unit.max():
        raise InputError(
            f"{sheet.source} does not say whether its episodes really ended or were only cut off; add a "
            "column 'terminated' that is true where nothing could follow, or if none ended, give "
            f"{column_option('terminated', None)}."
        )
    arrivals = np.bincount(next_state[next_state != UNKNOWN], minlength=len(states))
    arrivals[state] = 0
    if arrivals.max() >= _ARRIVALS_AT_AN_ENDING:
        raise InputError(
            f"{sheet.source}: state {quoted(states[int(arrivals.argmax())])} is entered {arrivals.max():,} "
            "times and never left; add a column 'terminated' that is true where an episode ends."
        )
