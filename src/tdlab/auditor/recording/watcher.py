"""Record every change to every table while code runs, and keep the run within its limits."""

import builtins
import math
import sys
import time
import traceback
from collections import Counter
from collections.abc import Mapping
from contextlib import suppress
from types import CodeType, FrameType
from typing import Any, NamedTuple, Self, TypeVar

from tdlab.auditor.harness.load_source import Stop
from tdlab.auditor.recording.frame_variables import Variables, frame_variables, reachable_tables, scopes
from tdlab.auditor.recording.instrument import WATCHER, is_users
from tdlab.auditor.recording.observations import Site, Table, Transition, Write
from tdlab.auditor.recording.q_snapshots import NUMBERS, Path, atoms, compare, is_table
from tdlab.auditor.variable_names import role

T = TypeVar("T")

_MOST_TABLES = 60
_STUDY_SECONDS = 4.0  # of processor time for one table, which only slow code reaches
_QUIET_POLLS = 40  # a table that has never changed is left alone after this many looks
_PATIENCE = (40_000, 3.0)  # laps or seconds with nothing new to see, before loops are cut short
_TIE_STUDY = 120
_MOST_WRITES = 30_000
_MOST_BLIND_STEPS = 20_000
_LONG = 200  # laps, its inner loops' included, after which a loop may be cut
_SPARED_LAPS = 4  # a loop over a few methods is never cut


class Until(NamedTuple):
    """Ends a run once the table with this context has had the budget's number of steps."""

    context: tuple[str, ...]
    studies: bool  # whether its updates matter, or only the actions chosen


class Loop:
    """One run of one of the code's loops."""

    def __init__(self, watcher: "Watcher", number: int, line: int) -> None:
        self.watcher, self.number, self.line = watcher, number, line
        self.began, self.laps = watcher.ticks, 0
        self.last_writes: dict[Table, Write] = {}

    @property
    def is_long(self) -> bool:
        return self.watcher.ticks - self.began > _LONG

    def lap(self) -> bool:
        """Count a lap, and say whether to leave the loop."""
        self.laps += 1
        self.watcher.tick()
        return self.watcher.is_tired_of(self.line) and self.is_long and self.laps > _SPARED_LAPS

    def leave(self) -> None:
        for table, write in self.last_writes.items():
            if write.lap < self.laps and not table.studied:
                write.at_exit = self.watcher.variables()


class Watcher:
    """Answers instrumented code and the probes. Each table is studied for `budget` changes."""

    def __init__(self, budget: int, deadline: float, until: Until | None = None) -> None:
        self.budget, self.deadline, self.until = budget, deadline, until
        self.transitions: list[Transition] = []
        self.subjects: dict[str, Any] = {}  # objects that the audit itself is driving
        self.was_cut = False
        self._tables: dict[int, Table] = {}
        self._returned: dict[CodeType, Mapping[str, Any]] = {}
        self._misses: Counter[Site] = Counter()
        self._fruitful: set[Site] = set()
        self._properties: list[Table] = []
        self._cut_lines: set[int] = set()
        self.ticks = 0
        self.unchanged = 0  # steps since a table last changed
        self._loops = self._idle = self._last_studied = self._last_change = 0
        self._idle_since = time.process_time()

    def __enter__(self) -> Self:
        self._floor = sys._getframe(1)
        self.is_running = True
        setattr(builtins, WATCHER, self)
        return self

    def __exit__(self, *_: object) -> None:
        self.is_running = False
        self._poll_all(None, None)

    @property
    def watched(self) -> list[Table]:
        return list(self._tables.values())

    @property
    def tables(self) -> list[Table]:
        """The tables that changed."""
        return [table for table in self._tables.values() if table.changed]

    @property
    def hurrying(self) -> bool:
        """Whether the steps being taken have nothing more to show."""
        return len(self.transitions) - self._last_studied > 30

    def forget(self) -> None:
        """Drop what was seen so far, before calling the part of the code that is to be audited."""
        self._tables.clear()
        self._properties.clear()
        self._misses.clear()
        self._cut_lines.clear()
        self.transitions.clear()
        self.unchanged = self._last_studied = 0
        self.was_cut = False

    def broke_training(self, error: BaseException | None) -> bool:
        """Whether the error came from within a loop that was updating a table."""
        frames = [frame for frame, _ in traceback.walk_tb(error.__traceback__)] if error else []
        loops = _loops_in([frame.f_locals for frame in frames if is_users(frame.f_code.co_filename)])
        return any(loop.began < self._last_change for loop in loops)

    # The calls of instrumented code.

    def before_store(self, container: Any, name: str) -> Table | Site | None:
        if isinstance(container, NUMBERS):
            return None
        if table := self._tables.get(id(container)):
            return table
        if is_table(container):
            return self._watch(name, container, is_property=False)
        # It may be a row of a table, held under another name.
        frame = sys._getframe(1)
        site = (frame.f_code.co_filename, frame.f_lineno)
        misses = self._misses[site] = self._misses[site] + 1
        if misses > _QUIET_POLLS and site not in self._fruitful:
            return None
        if misses.bit_count() == 1:
            self._search()
        return site

    def after_store(self, token: Table | Site | None, container: Any, keys: tuple[Any, ...]) -> None:
        if isinstance(token, Table):
            if container is not token.holder and is_table(container) and id(container) not in self._tables:
                self._tables.pop(id(token.holder), None)  # as in `q = q + change`
                self._tables[id(container)], token.holder = token, container
            token.quiet, token.last_store = 0, len(self.transitions)
            if not token.studied:
                frame = sys._getframe(1)
                self._poll(token, (frame.f_code.co_filename, frame.f_lineno), tuple(atoms(keys)) or None)
        elif token and self._poll_all(token, studied=False):
            self._fruitful.add(token)
            self._misses[token] = 0

    def returning(self, value: T) -> T:
        if self._idle < _LONG or self.transitions or not self.was_cut:
            frame = sys._getframe(1)
            self._returned[frame.f_code] = {**frame.f_locals, f"{frame.f_code.co_name}()": value}
        return value

    def enter_loop(self, line: int) -> Loop:
        self._loops += 1
        return Loop(self, self._loops, line)

    def is_tired_of(self, line: int) -> bool:
        """Whether the loop at this line has been cut before, and again has nothing to show."""
        return line in self._cut_lines and self._idle > _LONG

    def tick(self) -> None:
        """Count a lap or a step, and enforce the limits."""
        self._idle += 1
        self.ticks += 1
        if not self.transitions:  # with no probe to prompt it, a table behind a property is read at each lap
            if self._idle.bit_count() == 1 and self._idle > 1 and not self.tables:
                self._search(only_properties=True)
            for table in self._properties:
                if not table.studied:
                    self._poll(table, None, None)
        if self._idle % 64 == 0:
            if time.monotonic() > self.deadline:
                raise Stop("it reached the time limit")
            if self.unchanged > _MOST_BLIND_STEPS and not self.tables:
                raise Stop(
                    f"it took {_MOST_BLIND_STEPS:,} steps, and no table of action values was seen to change"
                )
            laps, seconds = (limit / 8 if self.was_cut else limit for limit in _PATIENCE)
            if (self._idle > laps or time.process_time() - self._idle_since > seconds) and self.tables:
                self._cut_loops()

    # The call of the probes.

    def before_step(self) -> None:
        self._poll_all(None, None)
        self.unchanged += 1
        if self.until and len(self.transitions) % 64 == 0:
            began = (
                table.writes[0].transitions for table in self.tables if table.context == self.until.context
            )
            if len(self.transitions) - next(began, math.inf) > self.budget:
                raise Stop("enough was seen")
        if self.unchanged in ((4,) if self.ticks > _LONG else (1, 2, 4)) or self.unchanged % 256 == 0:
            self._search()
        self.tick()

    def _frames(self) -> list[FrameType]:
        frames = []
        frame: FrameType | None = sys._getframe(1)
        while frame is not None and frame is not self._floor:
            if is_users(frame.f_code.co_filename):
                frames.append(frame)
            frame = frame.f_back
        return frames

    def _cut_loops(self) -> None:
        loops = _loops_in(scopes(self._frames()))
        for table in self.tables:
            table.cut_short |= table.writes[-1].transitions >= len(self.transitions) - _QUIET_POLLS
        self.was_cut = True
        if not loops:
            raise Stop("it reached the step limit")
        self._cut_lines.update(loop.line for loop in loops if loop.is_long)
        self._idle, self._idle_since = _LONG, time.process_time()

    def _search(self, only_properties: bool = False) -> None:
        for namespace in (*scopes(self._frames()), self.subjects):
            for name, holder, is_property in reachable_tables(namespace):
                if table := self._tables.get(id(holder)):
                    table.quiet = 0
                elif is_property or not only_properties:
                    self._watch(name, holder, is_property)

    def _watch(self, name: str, holder: Any, is_property: bool) -> Table | None:
        if len(self._tables) >= _MOST_TABLES:
            spare = min(self._tables, key=lambda key: self._tables[key].priority)
            if self._tables[spare].changed > 30:
                return None
            del self._tables[spare]
        table = Table(name, holder, is_property, len(self.transitions))
        with suppress(Exception):  # a property may not be ready yet
            table.initial = table.latest = table.read()
            self._tables[id(holder)] = table
            self._properties += [table] if is_property else []
            return table
        return None

    def _poll_all(self, site: Site | None, studied: bool | None) -> bool:
        live = [t for t in self._tables.values() if t.quiet < _QUIET_POLLS or t.is_pending]
        return any([self._poll(table, site, None) for table in live if studied in (None, table.studied)])  # noqa: C419

    def _poll(self, table: Table, site: Site | None, keys: Path | None) -> bool:
        """Record what has happened to the table, and say whether an entry changed."""
        current = table.read()
        changes = compare(table.latest, current)
        table.latest = current
        changed = any(old is not None for old, _ in changes.values())
        table.quiet = 0 if changed else table.quiet + 1
        if changed:
            self.unchanged, self._last_change = 0, self.ticks
        if not changes and keys is None:
            return False
        write = Write(changes, keys, site, None, len(self.transitions))
        table.writes.append(write)
        if not table.studied:
            self._study(table, write, changed)
        elif len(table.writes) % 7 == 0 and self.transitions and not self.transitions[-1].ends:
            table.last_variables = self.variables()
        return changed

    def _study(self, table: Table, write: Write, changed: bool) -> None:
        frames = self._frames()
        namespaces = scopes(frames)
        if loops := _loops_in(namespaces):
            innermost = max(loops, key=lambda loop: loop.number)
            write.loop, write.lap = innermost.number, innermost.laps
            innermost.last_writes[table] = write
        write.variables = {}
        if write.changes:
            write.variables = self.variables(namespaces)
        now = time.process_time()
        if changed and not table.changed:
            table.context, table.started = _context(table, frames), now
            if not any(other.is_pending for other in self._tables.values()):
                self._returned.clear()  # what ran before training declares nothing about it
            # Of many runs of the same code, the first is enough.
            earlier = [other for other in self.tables if other.context == table.context]
            table.studied = sum(other.changed for other in earlier) >= self._budget()
            for other in earlier:
                other.replaced = True
        table.changed += changed
        if table.studied:
            return
        self._idle, self._idle_since, self._last_studied = 0, now, len(self.transitions)
        slow = table.changed > 0 and now - table.started > _STUDY_SECONDS
        # An inline environment may be slow to yield a reward, and until then its writes change nothing.
        table.studied = table.changed >= self._budget() or len(table.writes) > _MOST_WRITES or slow

    def variables(self, namespaces: list[Mapping[str, Any]] | None = None) -> Variables:
        namespaces = namespaces or scopes(self._frames())
        return frame_variables([*namespaces, self.subjects, *self._returned.values()])

    def _budget(self) -> int:
        if self.until:
            return _TIE_STUDY if self.until.studies else 1
        return self.budget if self.transitions else 2 * self.budget


def _loops_in(namespaces: list[Mapping[str, Any]]) -> list[Loop]:
    return [value for namespace in namespaces for value in namespace.values() if type(value) is Loop]


def _context(table: Table, frames: list[FrameType]) -> tuple[str, ...]:
    names = [table.name]
    for frame in frames:
        code, variables = frame.f_code, frame.f_locals
        for name in code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]:
            value = variables.get(name)
            if isinstance(value, str | bool) and role(name) is None:  # such as method="sarsa"
                names.append(f"={value}")
        names += [type(variables["self"]).__name__] if "self" in variables else []
        names += [code.co_name] if code.co_name != "<module>" else []
    return tuple(names)
