"""Turn a table's raw history into whole updates, and replay them."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator
from dataclasses import dataclass, field
from statistics import median_low
from typing import Any

import numpy as np

from tdlab.auditor.recording.observations import Table, Write
from tdlab.auditor.recording.q_snapshots import KeyPath, atoms, entries

Row = tuple[Hashable, ...]
Pair = tuple[Row, Hashable]
Values = dict[Hashable, float]


@dataclass
class Update:
    """The writes that answer one transition. `leader` is the entry that it was about, where that shows."""

    write: Write
    changes: dict[KeyPath, tuple[float, float]] = field(default_factory=dict)
    created: dict[KeyPath, float] = field(default_factory=dict)
    leader: KeyPath | None = None
    learns: bool = True  # False where entries were only created or wiped
    assumed: bool = False  # an entry did not exist before, so its old value is a guess


def split(path: KeyPath, action_first: bool) -> Pair:
    """A path as a row and an action."""
    return (atoms(path[1:]), path[0]) if action_first else (atoms(path[:-1]), path[-1])


class UpdateLog:
    """A table's updates, in order."""

    def __init__(self, table: Table, default: float = 0.0) -> None:
        self.table = table
        created = [
            (p, new) for write in table.writes for p, (old, new) in write.changes.items() if old is None
        ]
        value, times = Counter(new for _, new in created).most_common(1)[0] if created else (default, 0)
        self.grows = bool(created)
        self.default = value if 2 * times > len(created) else default
        """What an entry that does not exist yet is taken to hold."""
        self.updates = list(self._merged())
        previous: Update | None = None
        for update in self.updates:
            if update.learns and update.changes:
                update.leader = update.leader or _leader(update, previous)
                previous = update
        self._follow_marks()

    def _follow_marks(self) -> None:
        """With traces, the one just marked names an update's pair, even where its error is 0."""
        swept = [update for update in self.updates if update.write.marked]
        paths = {atoms(path): path for update in swept for path in (*update.changes, *update.created)}
        moved = [(update, paths.get(update.write.marked or ())) for update in swept if update.learns]
        agree = sum(update.leader == path for update, path in moved) > 0.5 * len(moved)
        if agree and sum(path in update.changes for update, path in moved) > 0.98 * len(moved):
            sites = {update.write.site for update, _ in moved}
            for update in swept:
                if update.write.site in sites and (update.learns or not update.changes):
                    update.leader = paths.get(update.write.marked or (), update.write.marked)
                    update.learns = True

    def _merged(self) -> Iterator[Update]:
        writes = self.table.writes
        updating = {w.site for w in writes if any(old is not None for old, _ in w.changes.values())}
        paths = {atoms(p): p for w in writes if w.variables is not None for p in w.changes}
        current: Update | None = None
        for write in writes:
            update = self._update(write, paths.get(write.keys or (), write.keys), write.site in updating)
            if current and current.learns and update.learns and _one_update(current.write, write):
                for path, (old, new) in update.changes.items():
                    current.changes[path] = (current.changes.get(path, (old,))[0], new)
                current.created |= update.created
                current.write.imposed |= write.imposed
                current.write.variables = (current.write.variables or {}) | (write.variables or {})
                continue
            if current:
                yield current
            current = update
        if current:
            yield current

    def _update(self, write: Write, target: KeyPath | None, updating: bool) -> Update:
        update = Update(write)
        for path, (old, new) in write.changes.items():
            if old is not None:
                update.changes[path] = (old, new)
            elif updating and (
                path == target or (target is None and self.default == 0 != new and write.site)
            ):
                update.changes[path], update.assumed = (self.default, new), True
            else:
                update.created[path] = new
        if target and len(target) > 1 and (target in update.changes or not update.changes):
            update.leader = target
        wiped = len(update.changes) > 1 and {new for _, new in update.changes.values()} == {0}
        update.learns = updating and not wiped and bool(update.changes or update.leader)
        return update


def _one_update(first: Write, second: Write) -> bool:
    """Whether two writes are parts of one update, as `q[s, a] *= 1 - α` and `q[s, a] += α * target` are."""
    together = (first.loop, first.iteration, first.transitions) == (
        second.loop,
        second.iteration,
        second.transitions,
    )
    same_entry = first.keys == second.keys or None in (first.keys, second.keys)
    return together and same_entry and first.site != second.site and None not in (first.site, second.site)


def _leader(update: Update, previous: Update | None) -> KeyPath:
    """With traces, every change is the last one's times one factor, except at the pair just taken."""
    sizes = {path: abs(new - old) for path, (old, new) in update.changes.items()}
    before = {path: abs(new - old) for path, (old, new) in previous.changes.items()} if previous else {}
    largest = sorted((path for path in sizes if before.get(path)), key=before.__getitem__)[-5:]
    factor = median_low(sizes[path] / before[path] for path in largest) if largest else 0.0
    return max(sizes, key=lambda path: sizes[path] - factor * before.get(path, 0.0))


class Replay:
    """The table as it stood at some moment, by row."""

    def __init__(self, log: UpdateLog, action_first: bool, start: Any = None) -> None:
        self.action_first, self._history = action_first, log
        self._array = None
        self._rows: dict[Row, Values] = defaultdict(dict)
        self._pairs: dict[KeyPath, Pair] = {}
        self._actions: dict[Hashable, float] = {}
        initial = log.table.initial if start is None else start
        if isinstance(initial, np.ndarray):  # it may be huge, so its rows are fetched as needed
            self._array = np.moveaxis(initial, 0, -1) if action_first else initial
        else:
            self.store(entries(initial))
        if log.grows:
            paths = (path for update in log.updates for path in (*update.created, *update.changes))
            self._actions = {self.pair(path)[1]: log.default for path in paths}

    def pair(self, path: KeyPath) -> Pair:
        if path not in self._pairs:
            self._pairs[path] = split(path, self.action_first)
        return self._pairs[path]

    def store(self, values: dict[KeyPath, float]) -> None:
        for path, value in values.items():
            row, action = self.pair(path)
            self._fetch(row)
            self._rows[row][action] = value

    def apply(self, update: Update) -> None:
        self.store(update.created | {path: new for path, (_, new) in update.changes.items()})
        self.store(update.write.imposed)

    def row(self, row: Row | None) -> Values:
        """A copy of the row, with the default for missing entries. Empty if there is no such row."""
        if row is None:
            return {}
        self._fetch(row)
        return self._actions | self._rows.get(row, {})

    def is_complete(self, row: Row | None) -> bool:
        return row is not None and len(self._rows.get(row, ())) >= len(self._actions)

    def starts_with_a_zero_row(self) -> bool:
        """Whether the author zeroed some rows, presumably the terminal ones. Ask before replaying."""
        if self._array is not None:
            return not self._array.any(axis=-1).all()
        return any(not any(row.values()) for row in self._rows.values())

    def _fetch(self, row: Row) -> None:
        if self._array is None or row in self._rows or len(row) != self._array.ndim - 1:
            return
        if all(type(i) is int and 0 <= i < size for i, size in zip(row, self._array.shape, strict=False)):
            self._rows[row] = dict(enumerate(self._array[row].tolist()))  # type: ignore[index]
