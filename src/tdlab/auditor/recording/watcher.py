"""Record every change to every table while code runs."""

import builtins
import sys
import time
import traceback
from collections import Counter, defaultdict
from collections.abc import Mapping
from contextlib import suppress
from types import CodeType, FrameType
from typing import Any, TypeVar

from tdlab.auditor.recording.attention import Attention, context_of
from tdlab.auditor.recording.disturbance import LIFT, Disturbance
from tdlab.auditor.recording.frame_variables import Variables, frame_variables, reachable_tables, scopes
from tdlab.auditor.recording.instrument import WATCHER, is_users
from tdlab.auditor.recording.loops import Loop, Play, loops_in
from tdlab.auditor.recording.observations import QUIET_POLLS, Site, Stalled, Stop, Table, Transition, Write
from tdlab.auditor.recording.pace import LONG, Pace
from tdlab.auditor.recording.q_snapshots import NUMBERS, KeyPath, atoms, compare, is_flat, is_table
from tdlab.auditor.variable_names import role_of, rule_named

T = TypeVar("T")

_MAX_TABLES = 60
_STUDY_SECONDS = 4.0  # of processor time for one table, which only slow code reaches
_MAX_WRITES = 30_000
_MAX_BLIND_STEPS = 20_000
_SURPLUS = 100  # updates that a studied table may take before its training is cut short


class Watcher:
    """Answers instrumented code and the probes."""

    def __init__(self, attention: Attention, deadline: float, expect: str = "") -> None:
        self.attention, self.budget, self.pace = attention, attention.budget, Pace(deadline)
        self.transitions: list[Transition] = []
        self.subjects: dict[str, Any] = {}  # objects that the audit itself is driving
        self.focus: Table | None = None
        self.plays: dict[Site, list[Play]] = defaultdict(list)
        self.played: Counter[Site] = Counter()
        self._disturbance: Disturbance | None = None
        self._tables: dict[int, Table] = {}
        self._returned: dict[CodeType, Mapping[str, Any]] = {}
        self._misses: Counter[Site] = Counter()
        self._fruitful: set[Site] = set()
        self._properties: list[Table] = []
        self._spent: Counter[tuple[str, ...]] = Counter()  # the changes studied in each context
        self._surplus = 0  # updates since anything was last studied
        self._expect = expect
        self._marked: tuple[Any, ...] = ()
        self._loops = self._last_change = self._order = 0
        self.forget()

    def __enter__(self) -> "Watcher":
        self._floor = sys._getframe(1)
        self.is_running = True
        setattr(builtins, WATCHER, self)
        return self

    def __exit__(self, *_: object) -> None:
        self.is_running = False
        self._poll_all()

    @property
    def watched(self) -> list[Table]:
        return list(self._tables.values())

    @property
    def tables(self) -> list[Table]:
        """The tables that changed."""
        return [table for table in self._tables.values() if table.changed]

    @property
    def missed_stores(self) -> bool:
        """Whether many stores went to something that is not watched."""
        return max(self._misses.values(), default=0) > QUIET_POLLS

    @property
    def hurrying(self) -> bool:
        """Whether the steps being taken have nothing more to show."""
        return len(self.transitions) - self._last_studied > 30

    def forget(self) -> None:
        """Drop what was seen so far, before calling the part of the code that is to be audited."""
        for kept in (self._tables, self._properties, self._misses, self._spent):
            kept.clear()
        self.transitions.clear()
        self.unchanged = self._last_studied = 0  # steps since a table last changed, and was last studied
        self.pace.restart()

    def broke_training(self, error: BaseException | None) -> bool:
        """Whether the error came from within a loop that was updating a table."""
        frames = [frame for frame, _ in traceback.walk_tb(error.__traceback__)] if error else []
        loops = loops_in([frame.f_locals for frame in frames if is_users(frame.f_code.co_filename)])
        return any(loop.began < self._last_change for loop in loops)

    # The calls of instrumented code.

    def before_store(self, container: Any, name: str) -> Table | Site | None:
        if isinstance(container, NUMBERS):
            return None
        if table := self._tables.get(id(container)):
            return table
        if is_table(container) or (self.attention.flat and is_flat(container)):
            return self._watch(name, container, is_property=False)
        # It may be a row of a table, held under another name.
        frame = sys._getframe(1)
        site = (frame.f_code.co_filename, frame.f_lineno)
        misses = self._misses[site] = self._misses[site] + 1
        if misses > QUIET_POLLS and site not in self._fruitful:
            return None
        if misses.bit_count() == 1:
            self._search()
        return site

    def after_store(self, token: Table | Site | None, container: Any, keys: tuple[Any, ...]) -> None:
        if isinstance(token, Table):
            is_new = container is not token.holder and id(container) not in self._tables
            if is_new and (is_flat if token.is_flat else is_table)(container):
                self._tables.pop(id(token.holder), None)  # as in `q = q + change`
                self._tables[id(container)], token.holder = token, container
            token.quiet, token.last_store, token.last_tick = 0, len(self.transitions), self.pace.ticks
            token.is_log = 0 < len(atoms(keys)) < getattr(token.latest, "ndim", 0) - 1
            if token.is_log:
                return
            self._marked = keys or self._marked
            if not token.studied or self._disturbs(token):
                frame = sys._getframe(1)
                self._poll(token, (frame.f_code.co_filename, frame.f_lineno), atoms(keys))
            elif not self.transitions:
                self._skim(token, repr(keys))
        elif token and self._poll_all(token, studied=False):
            self._fruitful.add(token)
            self._misses[token] = 0

    def default(self, container: Any, value: Any) -> Any:
        is_disturbed = self._disturbance and container is self._disturbance.table.holder
        return LIFT if is_disturbed and isinstance(value, NUMBERS) and value == 0 else value

    def returning(self, value: T) -> T:
        if self.pace.idle < LONG or self.transitions or not self.pace.was_cut:
            frame = sys._getframe(1)
            self._returned[frame.f_code] = {**frame.f_locals, f"{frame.f_code.co_name}()": value}
        return value

    def enter_loop(self, names: tuple[str, ...], tallies: bool) -> Loop:
        self._loops += 1
        frame = sys._getframe(1)
        return Loop(self, self._loops, (frame.f_code.co_filename, frame.f_lineno), names, tallies)

    def tick(self) -> None:
        """Count an iteration or a step, and enforce the limits."""
        pace = self.pace
        pace.idle += 1
        pace.ticks += 1
        if not self.transitions:  # with no probe to prompt it, a table behind a property is read each time
            if pace.idle.bit_count() == 1 and pace.idle > 1 and not self.tables:
                self._search(only_properties=True)
            for table in self._properties:
                if not table.studied:
                    self._poll(table)
        if pace.ticks % 64:
            return
        if pace.is_out_of_patience(bool(self.tables)):
            self._cut_loops()
        if self.unchanged > _MAX_BLIND_STEPS and not self.tables:
            self.unchanged = 0
            raise Stalled(f"it took {_MAX_BLIND_STEPS:,} steps, and no table was seen to change")

    # The call of the probes.

    def before_step(self) -> None:
        self._poll_all()
        self.unchanged += 1
        ties, focus = self.attention.ties, self.focus
        if ties and focus and len(self.transitions) - focus.writes[0].transitions > ties:
            raise Stop("enough was seen")
        if self.unchanged in ((4,) if self.pace.ticks > LONG else (1, 2, 4)) or self.unchanged % 256 == 0:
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

    @property
    def _waits(self) -> bool:
        """Whether training is to go on: until enough ties are seen, or to the end of its first run."""
        if not self.focus:
            return self.attention.patient and not self.attention.focus
        is_first = not any(table.replaced for table in self.tables if table.context == self.focus.context)
        return (self.attention.patient and is_first) or bool(self.attention.ties and self.transitions)

    def _skim(self, table: Table, keys: object) -> None:
        """Count an update of a table that has been studied, and end its training after enough of them."""
        self._surplus += 1
        table.surplus.append(keys)
        if len(table.surplus) % 29 == 0 and not (self.transitions and self.transitions[-1].ends):
            table.last_variables = self.variables()
        if len(table.surplus) >= _SURPLUS:
            # A loop that fills a table once, or builds a model, must be left to finish.
            revisits = len(set(table.surplus)) < 0.9 * len(table.surplus) and role_of(table.name) == "q"
            table.surplus.clear()
            is_over = self._surplus >= _SURPLUS and not self._waits
            if is_over and (self.transitions or revisits or table is self.focus):
                self._cut_loops(needed=False)

    def _cut_loops(self, needed: bool = True) -> None:
        loops = loops_in(scopes(self._frames()))
        if not loops and needed:
            raise Stop("it reached the step limit")
        if loops:
            for table in self.tables:
                table.cut_short |= table.last_tick > self.pace.ticks - LONG
            self.pace.cut(loop.site for loop in loops if loop.is_long)

    def _search(self, only_properties: bool = False) -> None:
        for namespace in (*scopes(self._frames()), self.subjects):
            for name, holder, is_property in reachable_tables(namespace):
                if table := self._tables.get(id(holder)):
                    table.quiet = 0
                elif is_property or not only_properties:
                    self._watch(name, holder, is_property)

    def _watch(self, name: str, holder: Any, is_property: bool) -> Table | None:
        if len(self._tables) >= _MAX_TABLES:
            spare = min(self._tables, key=lambda key: self._tables[key].priority)
            if self._tables[spare].changed > 30:
                return None
            del self._tables[spare]
        table = Table(name, holder, is_property, len(self.transitions))
        table.is_flat = not is_property and not is_table(holder)
        # Traces may be made anew for each episode, and must not keep the run going.
        if role_of(name) != "q" and not self.transitions and (self.pace.was_cut or self._surplus):
            table.studied = self._spent[context_of(table.name, self._frames())] >= self._budget() / 2
        with suppress(Exception):  # a property may not be ready yet
            table.initial = table.latest = table.read()
            self._tables[id(holder)] = table
            self._properties += [table] if is_property else []
            return table
        return None

    def _poll_all(self, site: Site | None = None, studied: bool | None = None) -> bool:
        due = [
            t
            for t in self._tables.values()
            if t.needs_polling and (studied in (None, t.studied) or t is self.focus)
        ]
        return any([self._poll(table, site) for table in due])  # noqa: C419

    def _poll(self, table: Table, site: Site | None = None, keys: KeyPath | None = None) -> bool:
        """Record what has happened to the table, and say whether an entry changed."""
        current = table.read()
        changes = compare(table.latest, current)
        table.latest = current
        changed = any(old is not None for old, _ in changes.values())
        table.quiet = 0 if changed else table.quiet + 1
        if changed:
            self.unchanged, self._last_change, table.last_tick = 0, self.pace.ticks, self.pace.ticks
        marked = atoms(self._marked) if keys == () else None  # a store to the whole table
        if not (changes or keys or marked):
            return False
        self._order += 1
        write = Write(changes, keys or None, site, None, len(self.transitions), self._order, marked=marked)
        table.writes.append(write)
        if not table.studied:
            self._study(table, write, changed)
        else:
            self._skim(table, keys)
        if self._disturbance and self._disturbs(table) and self.is_running:
            self._disturbance.after(write)
        return changed

    def _study(self, table: Table, write: Write, changed: bool) -> None:
        frames = self._frames()
        namespaces = scopes(frames)
        if loops := loops_in(namespaces):
            innermost = max(loops, key=lambda loop: loop.number)
            write.loop, write.iteration = innermost.number, innermost.iterations
            innermost.last_writes[table] = write
        write.variables = self.variables(namespaces) if self._needs_variables(table, write) else {}
        now = time.process_time()
        if changed and not table.changed:
            self._begin(table, context_of(table.name, frames))
        table.changed += changed
        self._spent[table.context] += changed
        if table.studied or (self._surplus and not table.changed and role_of(table.name) != "q"):
            return
        self.pace.note_progress()
        self._surplus, self._last_studied = 0, len(self.transitions)
        slow = table.changed > 0 and now - table.started > _STUDY_SECONDS
        # An inline environment may be slow to yield a reward, and until then its writes change nothing.
        if not self._disturbs(table):
            table.studied = table.changed >= self._budget() or len(table.writes) > _MAX_WRITES or slow
        if table.studied and self._expect in map(rule_named, table.context) and not self.pace.importing:
            self.pace.enough = min(self.pace.enough, now + _STUDY_SECONDS)  # the rest may be long

    def _needs_variables(self, table: Table, write: Write) -> bool:
        """Variables are costly to take. Counts need none, and nor do traces beside a table named Q."""
        if self._disturbance and self._disturbs(table):
            return self._disturbance.learns
        if role_of(table.name) == "q" or rule_named(table.name):
            return bool(write.changes)
        recent = (other for other in self.tables if other.last_tick >= self.pace.ticks - 1)
        is_beside = any(role_of(other.name) == "q" for other in recent) and len(write.changes) > 1
        return not is_beside and any(new % 1 for _, new in write.changes.values())

    def _disturbs(self, table: Table) -> bool:
        return self._disturbance is not None and self._disturbance.table is table

    def _begin(self, table: Table, context: tuple[str, ...]) -> None:
        """Take note of a table's first change."""
        table.context, table.started = context, time.process_time()
        if not any(other.is_pending for other in self._tables.values()):
            self._returned.clear()  # what ran before training declares nothing about it
        # Of many runs of the same code, the first is enough.
        table.studied = self._spent[context] >= self._budget()
        for other in self.tables:
            other.replaced |= other.context == context
        is_focus = context == self.attention.focus and not self.pace.importing
        if is_focus and not (self.focus and self.transitions):
            if self.attention.ties and not self.transitions and not self.focus:
                self._disturbance = Disturbance(table, self.attention.ties)
            self.focus = table

    def variables(self, namespaces: list[Mapping[str, Any]] | None = None) -> Variables:
        namespaces = namespaces or scopes(self._frames())
        return frame_variables([*namespaces, self.subjects, *self._returned.values()])

    def _budget(self) -> int:
        return 1 if self.pace.importing else self.attention.changes_to_study(bool(self.transitions))
