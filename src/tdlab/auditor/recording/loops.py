"""Follow the code's loops: count their iterations, cut the long ones, and record play after training."""

import sys
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

from tdlab.auditor.recording.observations import Site, Table, Write
from tdlab.auditor.recording.pace import LONG
from tdlab.auditor.recording.q_snapshots import KeyPath, atoms

if TYPE_CHECKING:
    from tdlab.auditor.recording.watcher import Watcher

_SPARED_ITERATIONS = 4  # a loop over a few methods is never cut
_MAX_PLAYED = 300  # iterations recorded for one line
_KEY_TYPES = (tuple, list, str)


class Play(NamedTuple):
    """One run of a loop that left the table alone: the table, and the loop's variables between iterations."""

    table: Any
    updated: int  # when the table was last written to
    tallies: bool  # whether it, or a loop around it, adds something up
    iterations: list[dict[str, KeyPath]]


class Loop:
    """One run of one of the code's loops. `names` are its variables, if it could be playing an episode."""

    def __init__(
        self, watcher: "Watcher", number: int, site: Site, names: tuple[str, ...], tallies: bool
    ) -> None:
        self.watcher, self.number, self.site = watcher, number, site
        self.began, self.iterations = watcher.pace.ticks, 0
        self.last_writes: dict[Table, Write] = {}
        self._names = names if watcher.focus and watcher.played[site] < _MAX_PLAYED else ()
        self._tallies = tallies
        self._seen: list[dict[str, KeyPath]] = []

    @property
    def is_long(self) -> bool:
        return self.watcher.pace.ticks - self.began > LONG

    def iteration(self) -> bool:
        """Count an iteration, and say whether to leave the loop."""
        self.iterations += 1
        self.watcher.tick()
        if self._names:
            self._record()
        return (
            self.watcher.pace.is_tired_of(self.site) and self.is_long and self.iterations > _SPARED_ITERATIONS
        )

    def leave(self) -> None:
        if self._names:
            self._record()
        for table, write in self.last_writes.items():
            if write.iteration < self.iterations and not table.studied:
                write.at_exit = self.watcher.variables()

    def _record(self) -> None:
        watcher, table = self.watcher, self.watcher.focus
        if table is None or table.last_tick > self.began or watcher.played[self.site] >= _MAX_PLAYED:
            self._names = ()
            return
        variables = sys._getframe(2).f_locals
        values = ((name, variables[name]) for name in self._names if name in variables)
        self._seen.append({name: atoms(value) for name, value in values if _could_be_key(value)})
        if len(self._seen) == 2:  # a whole iteration has passed with no update
            plays = watcher.plays[self.site]
            is_same = plays and plays[-1].updated == table.last_tick
            plays.append(
                Play(plays[-1].table if is_same else table.read(), table.last_tick, self._tallies, self._seen)
            )
        watcher.played[self.site] += len(self._seen) > 1


def _could_be_key(value: Any) -> bool:
    size = len(value) if isinstance(value, _KEY_TYPES) else getattr(type(value), "size", 0) and value.size
    return isinstance(value, str) or not isinstance(size, int) or size <= 8


def loops_in(namespaces: Iterable[Mapping[str, Any]]) -> list[Loop]:
    return [value for namespace in namespaces for value in namespace.values() if type(value) is Loop]
