"""Disturb the table of code that has an environment of its own, so that faults show which zeros hide.

1. Its zeros become `LIFT`, and it learns: a missing mask now adds γ·LIFT to the last reward.
2. It is held at that start: every choice is a tie.
3. It is held at random values: greedy play after training runs in circles, long enough to prove it greedy.
"""

import random
from collections import defaultdict
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from tdlab.auditor.recording.observations import Table, Write
from tdlab.auditor.recording.q_snapshots import NUMBERS, KeyPath, entries, freeze, set_entry

LIFT = 0.8125  # exact in any precision, and unlike any reward
_EPISODES = 5
_UPDATES = (150, 1200, 5000)  # the fewest; the most where one loop runs every episode; the most


class Disturbance:
    """Rewrites a table after each write. `ties` is how many updates the second stage lasts."""

    def __init__(self, table: Table, ties: int) -> None:
        self.table, self._ties, self._updates = table, ties, 0
        self._lengths: dict[int, int] = {}
        self._held: dict[KeyPath, float] = {}
        self._start = {path: value or LIFT for path, value in entries(table.initial).items()}
        self.learns = True
        _lift_defaults(table.holder)

    def after(self, write: Write) -> None:
        table = self.table
        written = {path: new for path, (_, new) in write.changes.items()}
        if not self.learns:
            values = {path: self._held.get(path, LIFT) for path in written}
            self._ties -= 1
            if not self._ties:
                noise = random.Random(0)
                values = {path: x + noise.random() for path, x in entries(table.latest).items()}
                self._held, table.studied = values, True
        elif self._has_learned(write):
            self.learns, self._held = False, self._start
            values = {path: self._start.get(path, LIFT) for path in entries(table.latest)}
        else:
            current = entries(table.latest) if self._updates == 1 else written
            values = {path: LIFT for path, value in current.items() if value == 0}
        for path, value in values.items():
            set_entry(table.holder, path, value)
        write.imposed, write.is_held = values, not self.learns
        if values:
            table.latest = table.read()

    def _has_learned(self, write: Write) -> bool:
        self._updates += 1
        self._lengths[write.loop] = write.iteration
        fewest, most_in_one, most = _UPDATES
        if self._updates % 10 or self._updates < fewest:
            return False
        longest = max(self._lengths.values())  # those may have met a time limit
        ended = sum(length < longest for length in self._lengths.values())
        one_loop = len(self._lengths) == 1 and self._updates >= most_in_one
        return ended >= _EPISODES or len(self._lengths) > fewest or one_loop or self._updates >= most


def _lift_defaults(holder: Any) -> None:
    """Make the entries that a defaultdict creates start at `LIFT` too."""
    if isinstance(holder, defaultdict) and holder.default_factory:
        holder.default_factory = partial(_lifted, holder.default_factory)
    for row in holder.values() if isinstance(holder, dict) else ():
        _lift_defaults(row)


def _lifted(factory: Callable[[], Any]) -> Any:
    made = factory()
    if isinstance(made, NUMBERS):
        return made or LIFT
    _lift_defaults(made)
    for path, value in entries(freeze(made)).items():
        set_entry(made, path, value or LIFT)
    return made


def can_disturb(table: Table) -> bool:
    is_small_float = not isinstance(table.holder, np.ndarray) or (
        table.holder.dtype.kind == "f" and table.holder.size <= 200_000
    )
    return is_small_float and not table.is_property and not table.is_flat
