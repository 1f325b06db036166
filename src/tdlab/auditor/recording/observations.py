"""What is recorded while code runs."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

from tdlab.auditor.recording.frame_variables import Variables
from tdlab.auditor.recording.q_snapshots import Changes, Path, freeze

Site = tuple[str, int]
"""A file and a line."""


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
    keys: Path | None
    site: Site | None
    variables: Variables | None
    transitions: int  # how many the probes had made by then
    loop: int = 0  # which run of the innermost loop
    lap: int = 0
    at_exit: Variables | None = None  # as the loop was left, if later laps wrote nothing more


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
    changed: int = 0
    quiet: int = 0
    last_store: int = 0  # how many transitions had been made by then
    started: float = 0.0
    studied: bool = False
    replaced: bool = False  # the same code has gone on to another table
    cut_short: bool = False

    @property
    def is_pending(self) -> bool:
        return bool(self.changed) and not (self.studied or self.replaced)

    @property
    def priority(self) -> tuple[bool, int]:
        """Of too many tables, the first to go are those left behind, such as each episode's traces."""
        return not self.replaced or self.changed > 30, self.changed

    def read(self) -> Any:
        return freeze(getattr(self.holder, self.name) if self.is_property else self.holder)
