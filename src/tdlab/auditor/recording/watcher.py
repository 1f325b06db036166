"""Record every change to every table while code runs, and keep the run within its limits."""

import builtins
import math
import sys
import time
import traceback
from collections import Counter, defaultdict
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from types import CodeType, FrameType
from typing import Any, TypeVar

from tdlab.auditor.recording.disturbance import LIFT, Disturbance
from tdlab.auditor.recording.frame_variables import Variables, frame_variables, reachable_tables, scopes
from tdlab.auditor.recording.instrument import WATCHER, is_users
from tdlab.auditor.recording.loops import LONG, Loop, Play, loops_in
from tdlab.auditor.recording.observations import Site, Stalled, Stop, Table, Transition, Write
from tdlab.auditor.recording.q_snapshots import NUMBERS, Path, atoms, compare, is_flat, is_table
from tdlab.auditor.variable_names import role, rule_named

T = TypeVar("T")

_MOST_TABLES = 60
_STUDY_SECONDS = 4.0  # of processor time for one table, which only slow code reaches
_QUIET_POLLS = 40  # a table that has never changed is left alone after this many looks
_PATIENCE = (40_000, 3.0)  # laps or seconds with nothing new to see, before loops are cut short
_LARGE = 5000
_TIE_STUDY = 120
_MOST_WRITES = 30_000
_MOST_BLIND_STEPS = 20_000
_SURPLUS = 100  # updates that a studied table may take before its training is cut short


@dataclass(frozen=True)
class Attention:
    """What to watch in a run, and for how long. Each table is studied for `budget` changes."""

    budget: int = 300
    flat: bool = False  # watch lists, vectors and dicts of numbers too
    patient: bool = False  # let training go on after it has been studied
    focus: tuple[str, ...] | None = None  # the context of the one table that matters
    ties: int = 0  # for how many steps to make the actions tie, by the probe's rewards or in the table
    studies: bool = True  # whether the updates matter, or only the actions chosen


class Watcher:
    """Answers instrumented code and the probes."""

    def __init__(self, attention: Attention, deadline: float, wanted: str = "") -> None:
        self.attention, self.budget, self.deadline = attention, attention.budget, deadline
        self.transitions: list[Transition] = []
        self.subjects: dict[str, Any] = {}  # objects that the audit itself is driving
        self.focus: Table | None = None
        self.plays: dict[Site, list[Play]] = defaultdict(list)
        self.played: Counter[Site] = Counter()
        self.importing = False  # what runs now only defines the code to be audited
        self._disturbance: Disturbance | None = None
        self._tables: dict[int, Table] = {}
        self._returned: dict[CodeType, Mapping[str, Any]] = {}
        self._misses: Counter[Site] = Counter()
        self._fruitful: set[Site] = set()
        self._properties: list[Table] = []
        self._cut_sites: set[Site] = set()
        self._spent: Counter[tuple[str, ...]] = Counter()  # the changes studied in each context
        self._surplus = 0  # updates since anything was last studied
        self._wanted, self._enough = (
            wanted,
            math.inf,
        )  # the rest of a script may be long once that rule is seen
        self._marked: tuple[Any, ...] = ()
        self.ticks = self._loops = self._last_change = self._order = 0
        self.forget()

    def __enter__(self) -> "Watcher":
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
    def missed_stores(self) -> bool:
        """Whether many stores went to something that is not watched."""
        return max(self._misses.values(), default=0) > _QUIET_POLLS

    @property
    def hurrying(self) -> bool:
        """Whether the steps being taken have nothing more to show."""
        return len(self.transitions) - self._last_studied > 30

    def forget(self) -> None:
        """Drop what was seen so far, before calling the part of the code that is to be audited."""
        for kept in (self._tables, self._properties, self._misses, self._cut_sites, self._spent):
            kept.clear()
        self.transitions.clear()
        self.unchanged = self._last_studied = 0  # steps since a table last changed, and was last studied
        self.was_cut = self.importing = False
        self.begin_statement(math.inf)

    def begin_statement(self, stall: float) -> None:
        """`stall` is how many seconds it may take while no table changes."""
        self._stall, self._idle = stall, 0
        self._began = self._idle_since = time.process_time()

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
        if misses > _QUIET_POLLS and site not in self._fruitful:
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
            token.quiet, token.last_store, token.last_tick = 0, len(self.transitions), self.ticks
            if keys and len(atoms(keys)) < getattr(token.latest, "ndim", 0) - 1:
                token.is_log = True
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
        if self._idle < LONG or self.transitions or not self.was_cut:
            frame = sys._getframe(1)
            self._returned[frame.f_code] = {**frame.f_locals, f"{frame.f_code.co_name}()": value}
        return value

    def enter_loop(self, names: tuple[str, ...], tallies: bool) -> Loop:
        self._loops += 1
        frame = sys._getframe(1)
        return Loop(self, self._loops, (frame.f_code.co_filename, frame.f_lineno), names, tallies)

    def is_tired_of(self, site: Site) -> bool:
        """Whether this loop has been cut before, and again has nothing to show."""
        return self._idle > LONG and site in self._cut_sites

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
        if self.ticks % 64:
            return
        if time.monotonic() > self.deadline:
            raise Stop("it reached the time limit")
        if time.process_time() > self._enough:
            self.was_cut = True
            raise Stop("enough was seen")
        waited = time.process_time() - self._idle_since
        laps, seconds = (limit / 8 if self.was_cut else limit for limit in _PATIENCE)
        if self.importing and time.process_time() - self._began > self._stall:
            raise Stalled(f"it was still running after {self._stall:g} s")
        if self.tables:
            if self._idle > laps or waited > seconds:
                self._cut_loops()
        elif self.unchanged > _MOST_BLIND_STEPS:
            self.unchanged = 0
            raise Stalled(f"it took {_MOST_BLIND_STEPS:,} steps, and no table was seen to change")
        elif waited > self._stall:
            raise Stalled(f"it ran for {self._stall:g} s, and no table was seen to change")

    # The call of the probes.

    def before_step(self) -> None:
        self._poll_all(None, None)
        self.unchanged += 1
        ties, focus = self.attention.ties, self.focus
        if ties and focus and len(self.transitions) - focus.writes[0].transitions > ties:
            raise Stop("enough was seen")
        if self.unchanged in ((4,) if self.ticks > LONG else (1, 2, 4)) or self.unchanged % 256 == 0:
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
            revisits = len(set(table.surplus)) < 0.9 * len(table.surplus) and role(table.name) == "q"
            table.surplus.clear()
            is_over = self._surplus >= _SURPLUS and not self._waits
            if is_over and (self.transitions or revisits or table is self.focus):
                self._cut_loops(needed=False)

    def _cut_loops(self, needed: bool = True) -> None:
        loops = loops_in(scopes(self._frames()))
        if not loops and needed:
            raise Stop("it reached the step limit")
        for table in self.tables if loops else ():
            table.cut_short |= table.last_tick > self.ticks - LONG
            self.was_cut = True
        self._cut_sites.update(loop.site for loop in loops if loop.is_long)
        self._idle, self._idle_since = LONG, time.process_time()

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
        table.is_flat = not is_property and not is_table(holder)
        # Traces may be made anew for each episode, and must not keep the run going.
        if role(name) != "q" and not self.transitions and (self.was_cut or self._surplus):
            table.studied = self._spent[_context(table, self._frames())] >= self._budget() / 2
        with suppress(Exception):  # a property may not be ready yet
            table.initial = table.latest = table.read()
            self._tables[id(holder)] = table
            self._properties += [table] if is_property else []
            return table
        return None

    def _poll_all(self, site: Site | None, studied: bool | None) -> bool:
        live = [
            t for t in self._tables.values() if t.quiet < (2 if t.replaced else _QUIET_POLLS) or t.is_pending
        ]
        # A large array that is being studied is read after its own stores, and that is enough.
        live = [t for t in live if not t.is_log]
        live = [t for t in live if t.studied or not t.last_store or getattr(t.latest, "size", 0) < _LARGE]
        due = [table for table in live if studied in (None, table.studied) or table is self.focus]
        return any([self._poll(table, site, None) for table in due])  # noqa: C419

    def _poll(self, table: Table, site: Site | None, keys: Path | None) -> bool:
        """Record what has happened to the table, and say whether an entry changed."""
        current = table.read()
        changes = compare(table.latest, current)
        table.latest = current
        changed = any(old is not None for old, _ in changes.values())
        table.quiet = 0 if changed else table.quiet + 1
        if changed:
            self.unchanged, self._last_change, table.last_tick = 0, self.ticks, self.ticks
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
            write.loop, write.lap = innermost.number, innermost.laps
            innermost.last_writes[table] = write
        write.variables = self.variables(namespaces) if self._is_telling(table, write) else {}
        now = time.process_time()
        if changed and not table.changed:
            self._begin(table, _context(table, frames))
        table.changed += changed
        self._spent[table.context] += changed
        if table.studied or (self._surplus and not table.changed and role(table.name) != "q"):
            return
        self._idle, self._idle_since, self._last_studied = 0, now, len(self.transitions)
        self._surplus = 0
        slow = table.changed > 0 and now - table.started > _STUDY_SECONDS
        # An inline environment may be slow to yield a reward, and until then its writes change nothing.
        if not self._disturbs(table):
            table.studied = table.changed >= self._budget() or len(table.writes) > _MOST_WRITES or slow
        if table.studied and self._wanted in map(rule_named, table.context) and not self.importing:
            self._enough = min(self._enough, now + _STUDY_SECONDS)

    def _is_telling(self, table: Table, write: Write) -> bool:
        """Variables are costly to take. Counts need none, and nor do traces beside a table named Q."""
        if self._disturbance and self._disturbs(table):
            return self._disturbance.learns
        if role(table.name) == "q" or rule_named(table.name):
            return bool(write.changes)
        recent = (other for other in self.tables if other.last_tick >= self.ticks - 1)
        is_beside = any(role(other.name) == "q" for other in recent) and len(write.changes) > 1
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
        if context == self.attention.focus and not self.importing and not (self.focus and self.transitions):
            if self.attention.ties and not self.transitions and not self.focus:
                self._disturbance = Disturbance(table, self.attention.ties)
            self.focus = table

    def variables(self, namespaces: list[Mapping[str, Any]] | None = None) -> Variables:
        namespaces = namespaces or scopes(self._frames())
        return frame_variables([*namespaces, self.subjects, *self._returned.values()])

    def _budget(self) -> int:
        if self.importing or not self.attention.studies:
            return 1
        if self.attention.ties:
            return _TIE_STUDY
        return self.budget if self.transitions else 2 * self.budget


def _context(table: Table, frames: list[FrameType]) -> tuple[str, ...]:
    names = [table.name]
    for frame in frames:
        code, variables = frame.f_code, frame.f_locals
        for name in code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]:
            value = variables.get(name)
            if isinstance(value, str | bool) and role(name) is None:  # such as method="sarsa"
                names.append(f"={value}")
            elif role(name) == "lam" and isinstance(value, NUMBERS) and not value:
                names.append("=0")
        names += [type(variables["self"]).__name__] if "self" in variables else []
        names += [code.co_name] if code.co_name != "<module>" else []
    return tuple(names)
