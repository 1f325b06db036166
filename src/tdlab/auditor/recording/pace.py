"""Keep a run within its limits, and decide when its loops have nothing more to show."""

import math
import time
from collections.abc import Iterable

from tdlab.auditor.recording.observations import Site, Stalled, Stop

LONG = 200  # iterations, its inner loops' included, after which a loop may be cut
_PATIENCE = (40_000, 3.0)  # iterations or seconds with nothing new to see, before loops are cut short


class Pace:
    """Counts iterations and steps as ticks. `deadline` is in wall time, and other seconds in CPU time."""

    def __init__(self, deadline: float) -> None:
        self.deadline, self.enough, self.ticks = deadline, math.inf, 0
        self.restart()

    def restart(self) -> None:
        self.was_cut = False
        self._cut_sites: set[Site] = set()
        self.begin_statement(math.inf)

    def begin_statement(self, seconds: float, importing: bool = False) -> None:
        """A top-level statement has `seconds` to change a table or, if it is only being imported, to end."""
        self._seconds, self.importing, self._began = seconds, importing, time.process_time()
        self.note_progress()

    def note_progress(self) -> None:
        self.idle, self._idle_since = 0, time.process_time()

    def is_out_of_patience(self, has_tables: bool) -> bool:
        """Whether to cut the loops. It raises where the statement or the run is to end."""
        now = time.process_time()
        if time.monotonic() > self.deadline:
            raise Stop("it reached the time limit")
        if now > self.enough:
            self.was_cut = True
            raise Stop("enough was seen")
        if self.importing and now - self._began > self._seconds:
            raise Stalled(f"it was still running after {self._seconds:g} s")
        if not has_tables and now - self._idle_since > self._seconds:
            raise Stalled(f"it ran for {self._seconds:g} s, and no table was seen to change")
        iterations, seconds = (limit / 8 if self.was_cut else limit for limit in _PATIENCE)
        return has_tables and (self.idle > iterations or now - self._idle_since > seconds)

    def cut(self, sites: Iterable[Site]) -> None:
        self._cut_sites.update(sites)
        self.note_progress()
        self.was_cut, self.idle = True, LONG

    def is_tired_of(self, site: Site) -> bool:
        """Whether this loop has been cut before, and again has nothing to show."""
        return self.idle > LONG and site in self._cut_sites
