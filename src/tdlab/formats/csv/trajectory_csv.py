"""A CSV file or DataFrame of recorded steps, joined into episodes."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from tdlab.errors import InputError
from tdlab.formats.csv.headers import Columns
from tdlab.formats.csv.typed_columns import Sheet, Source
from tdlab.support.arrays import Bools, Floats, Ints
from tdlab.support.labels import Labels, quoted

STEPS = Columns(
    required=("state", "action"),
    optional=("reward", "cost", "next_state", "terminated", "truncated", "episode"),
)
_UNKNOWN = -1
_LONGEST_DEAD_END = 200
_ARRIVALS_AT_AN_ENDING = 10


class Steps(NamedTuple):
    """The columns that `Learner.replay` takes. A step is truncated wherever the next does not follow it."""

    state: Ints
    action: Ints
    reward: Floats
    next_state: Ints
    next_action: Ints
    terminated: Bools
    truncated: Bools


@dataclass(frozen=True, eq=False)
class Log:
    name: str
    states: Labels
    actions: Labels
    steps: Steps
    """Those that can be learned from."""
    starts: Ints
    """How many episodes began in each state; none, if the steps are not in order."""
    reward_per_step: float
    notes: tuple[str, ...]


def read_log(source: Source) -> Log:
    """Read steps that are in order of time within each episode. Episodes may be interleaved."""
    sheet = Sheet(source, STEPS)
    sheet.require("state")
    sheet.require("action")
    states, (state, *stated) = sheet.names("state", *["next_state"] * ("next_state" in sheet))
    actions, (action,) = sheet.names("action")
    episode = _episodes(sheet)
    order = np.argsort(episode, kind="stable")
    state, action, reward = state[order], action[order], sheet.rewards()[order]
    terminated, truncated = sheet.flags("terminated")[order], sheet.flags("truncated")[order]
    ends = terminated | truncated | (np.diff(episode[order], append=-1) != 0)
    following = np.where(ends, _UNKNOWN, np.roll(state, -1))
    next_state = np.where(stated[0][order] == _UNKNOWN, following, stated[0][order]) if stated else following
    broken = ~ends & (next_state != following)
    next_action = np.where(ends | broken, _UNKNOWN, np.roll(action, -1))
    if "terminated" not in sheet:
        _refuse_unmarked_endings(sheet, states, state, next_state)

    usable = _usable(sheet, len(states), state, next_state, terminated)
    cut = ~terminated & (ends | broken | ~np.roll(usable, -1))
    next_action[cut] = _UNKNOWN
    steps = Steps._make(c[usable] for c in (state, action, reward, next_state, next_action, terminated, cut))
    in_order = broken.sum() <= (~ends).sum() / 4
    starts = np.bincount(state[np.roll(ends, 1)], minlength=len(states)) * in_order

    notes = list(sheet.notes)
    if broken.any():
        notes.append(
            f"Steps not followed by one from their next state: {broken.sum():,}, the first at "
            f"{sheet.place(int(order[broken.argmax()]))}. They count as cuts, not as endings."
        )
    if not usable.all():
        notes.append(f"Steps left out, as the log does not show what comes after them: {(~usable).sum():,}.")
    return Log(sheet.name, states, actions, steps, starts, float(reward.mean()), tuple(notes))


def _episodes(sheet: Sheet) -> Ints:
    if "episode" not in sheet:
        return np.zeros(len(sheet), np.int64)
    sheet.require("episode")
    names, (episode,) = sheet.names("episode")
    if len(names) > 1 and "terminated" not in sheet:
        raise InputError(
            f"{sheet.source} does not say whether its episodes really ended or were only cut off; add a "
            "column 'terminated' that is true where nothing could follow, and otherwise false or blank."
        )
    return episode


def _refuse_unmarked_endings(sheet: Sheet, states: Labels, state: Ints, next_state: Ints) -> None:
    arrivals = np.bincount(next_state[next_state != _UNKNOWN], minlength=len(states))
    arrivals[state] = 0
    if arrivals.max() >= _ARRIVALS_AT_AN_ENDING:
        raise InputError(
            f"{sheet.source}: state {quoted(states[int(arrivals.argmax())])} is entered {arrivals.max():,} "
            "times and never left; add a column 'terminated' that is true where an episode ends."
        )


def _usable(sheet: Sheet, n_states: int, state: Ints, next_state: Ints, terminated: Bools) -> Bools:
    """Leave out the steps that lead where nothing more is known: they would be valued as if they ended."""
    usable = np.ones(len(state), np.bool_)
    for _ in range(_LONGEST_DEAD_END):
        known = np.bincount(state[usable], minlength=n_states + 1) > 0  # the last stands for no state
        leads_on: Bools = terminated | known[next_state]
        if np.array_equal(leads_on, usable):
            if usable.any():
                return usable
            break
        usable = leads_on
    raise InputError(
        f"{sheet.source} hardly ever comes back to a state or ends an episode, so it shows no values; "
        "record more steps, round the states to fewer values, or mark the terminated steps."
    )
