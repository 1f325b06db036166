"""What is recorded while code runs."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

from tdlab.auditor.recording.frame_variables import Variables
from tdlab.auditor.recording.q_snapshots import Changes, KeyPath, freeze

QUIET_POLLS = 40  # a table that has never changed is left alone after this many looks
_LARGE = 5000

Site = tuple[str, int]
"""A file and a line."""


class Stop(BaseException):
    """Why the audit itself ended a run. It is no Exception, so that the code's handlers let it by."""


class Stalled(Stop):
    """A top-level statement has run for long with nothing to see. The next one may still be tried."""


class Transition(NamedTuple):
    """One step of a probe."""

    state: Any
    action: Any
    reward: float
    next_state: Any
    terminated: bool
    truncated: bool
    episode: int

    @property
    def ends(self) -> bool:
        return self.terminated or self.truncated


@dataclass
class Write:
    """What one statement did to a table. `variables` is None once the table has been studied enough."""

    changes: Changes
    keys: KeyPath | None
    site: Site | None
    variables: Variables | None
    transitions: int  # how many the probes had made by then
    order: int = 0  # among the writes to all tables
    loop: int = 0  # which run of the innermost loop
    iteration: int = 0
    at_exit: Variables | None = None  # as the loop was left, if later iterations wrote nothing more
    marked: KeyPath | None = None  # where there are no keys, those last used in another table, as for a trace
    imposed: dict[KeyPath, float] = field(default_factory=dict)  # what the audit itself then wrote
    is_held: bool = False  # the audit undid it


@dataclass(eq=False)
class Table:
    """A watched table and its history. `holder` is the table, or the object whose property it is."""

    name: str
    holder: Any
    is_property: bool
    first_transition: int
    initial: Any = None
    latest: Any = None
    writes: list[Write] = field(default_factory=list)
    context: tuple[str, ...] = ()  # its name, then the options, classes and functions at its first change
    last_variables: Variables | None = None  # refreshed now and then after it has been studied
    surplus: list[object] = field(default_factory=list)  # the latest keys written since then
    changed: int = 0
    quiet: int = 0
    last_store: int = 0  # how many transitions had been made by then
    last_tick: int = 0
    is_log: bool = False  # whole tables are stored in it
    is_flat: bool = False  # one key leads to a number
    started: float = 0.0
    studied: bool = False
    replaced: bool = False  # the same code has gone on to another table
    cut_short: bool = False

    @property
    def is_pending(self) -> bool:
        return bool(self.changed) and not (self.studied or self.replaced)

    @property
    def needs_polling(self) -> bool:
        """A large array that is being studied is read after its own stores, and that is enough."""
        is_live = self.quiet < (2 if self.replaced else QUIET_POLLS) or self.is_pending
        is_read = self.last_store and not self.studied and getattr(self.latest, "size", 0) > _LARGE
        return is_live and not (is_read or self.is_log)

    @property
    def priority(self) -> tuple[bool, int]:
        """Of too many tables, the first to go are those left behind, such as each episode's traces."""
        return not self.replaced or self.changed > 30, self.changed

    def read(self) -> Any:
        return freeze(getattr(self.holder, self.name) if self.is_property else self.holder)
