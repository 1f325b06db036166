"""Eligibility traces in constant time a step (Wiering and Schmidhuber, "Fast Online Q(λ)", 1998).

The textbook adds α·δ·e to every entry and then multiplies every trace by γλ. Here a run keeps

    decay_so_far      φ = (γλ)ᵗ, and each pair stores e / φ, which time does not change;
    cumulative_delta  D = Σ α·δ·φ, and each pair stores the D at which it was last brought up to date.

A pair's pending update is then (e / φ)·(D − its own D), which is added whenever it is read. Where each pair
has an α of its own, and in dutch traces, α goes into the trace and stays out of D.
"""

from typing import TYPE_CHECKING, Any

import numpy as np

from tdlab.jit.compiler import inline
from tdlab.jit.faults import fault, require
from tdlab.jit.pointers import Pointer
from tdlab.jit.primitives import rarely
from tdlab.jit.structs import struct
from tdlab.kernels.run_state import ACCUMULATING, BY_VISITS, CLEARING, DUTCH, SETTLED_AT, TRACE, VALUE, Run
from tdlab.kernels.schedule_values import by_visits
from tdlab.kernels.values.features import feature_value, listed_at, listed_row, n_active, shared_step_size

if TYPE_CHECKING:
    from tdlab.kernels.values.table import Table

RESTART_BELOW, RESTART_ABOVE = 1e-4, 1e4
"""Letting φ move further would lose digits."""
DEAD_BELOW = 1e-14
ZERO_BUT_LISTED = -0.0
"""A trace of +0 is not in the live list. This one is, and must not be listed again."""
LARGEST_CHANGE, NO_VALUE_ABOVE = 1e110, 1e200

_NO_VALUE = fault("the new value is NaN, infinite or that of an illegal action")
_BAD_FACTOR = fault("traces are multiplied by a negative number, or by none")


@inline
def pending_update(run: Run, trace: Any, settled_at: Any) -> Any:
    return trace * (run.cumulative_delta - settled_at)


@inline
def check_change(run: Run, amount: float) -> bool:
    """Whether a user's change to a table can be made. Values that keep growing stop the run as diverged."""
    if rarely(not abs(amount) < LARGEST_CHANGE):
        require(abs(amount) < NO_VALUE_ABOVE, _NO_VALUE)
        run.diverged = True
        run.alarm = 0
        return False
    return True


@inline
def is_listed(trace: float) -> bool:
    return bool(np.float64(trace).view(np.int64) != 0)


@inline
def zero_unless(condition: bool, trace: float) -> float:
    """Without a branch, which the compiler would make of a choice between floats."""
    return float(np.int64(np.float64(trace).view(np.int64) * condition).view(np.float64))


@struct
class Traces:
    """e(s, a), for every pair of `q`."""

    q: "Table"

    def mark(self, state: int, action: int) -> None:
        """Raise the trace of a pair, in the way that the agent's `trace` names. x is its features.

        replacing     e ← 1
        clearing      e ← 1, and 0 for the state's other actions
        accumulating  e ← e + x
        dutch         e ← e + α·(1 − eᵀx)·x
        """
        q, spec, run = self.q, self.q.spec, self.q.run
        q.may_change(state, action, 0.0)
        kept, added = 1.0, shared_step_size(spec, run.alpha.now) if self.hold_alpha else 1.0
        if spec.trace == DUTCH:
            overlap = 0.0
            for feature in range(n_active(spec)):
                stored = q.weights(state, feature)[TRACE * spec.actions + action]
                overlap += stored * feature_value(q, state, feature)
            added *= 1 - overlap * run.decay_so_far
        elif spec.trace == ACCUMULATING and self.hold_alpha:
            # The trace holds the pair's previous α, which the new one replaces.
            before = by_visits(run.alpha, q.buffers.powers, max(q.count(state, action) - 1, 1.0))
            kept = added / max(before, 1e-300)
        added /= run.decay_so_far
        self.mark_rows(state, action, kept, added, False)

    def add(self, state: int, action: int, amount: float) -> None:
        """e ← e + amount·x, as for a gradient. The agent's `trace` must be "accumulating"."""
        q, spec = self.q, self.q.spec
        if spec.checked:
            require(
                spec.trace == ACCUMULATING and not self.hold_alpha,
                "add needs accumulating traces, and α by time",
            )
        if q.may_change(state, action, amount):
            self.mark_rows(state, action, 1.0, amount / q.run.decay_so_far, True)

    def update(self, alpha: float, delta: float) -> None:
        """Q ← Q + α·δ·e, for every pair."""
        spec, run = self.q.spec, self.q.run
        change = delta if self.hold_alpha else shared_step_size(spec, alpha) * delta
        if not spec.checks_tables or check_change(run, change):
            run.cumulative_delta += change * run.decay_so_far

    def decay(self, factor: float) -> None:
        """e ← factor·e, for every pair."""
        run = self.q.run
        if self.q.spec.checked:
            require(0 <= factor < LARGEST_CHANGE, _BAD_FACTOR)
        run.decay_so_far *= factor
        if run.decay_so_far < RESTART_BELOW or rarely(run.decay_so_far > RESTART_ABOVE):
            self.restart(run.decay_so_far)

    @property
    def hold_alpha(self) -> bool:
        return self.q.spec.trace == DUTCH or self.q.spec.alpha_kind == BY_VISITS

    @property
    def live(self) -> Pointer:
        """Where in the run's table its traces are."""
        buffers = self.q.buffers
        return buffers.live + int(self.q.run.number) * (buffers.rows * self.q.spec.actions + 1)

    def mark_rows(self, state: int, action: int, kept: float, added: float, signed: bool) -> None:
        """e ← kept·e + added·x. What the run's record gives is read once, as each store might change it."""
        q, spec, run = self.q, self.q.spec, self.q.run
        table, live, count, listed = q.row(0), self.live, run.live_count, listed_at(q, state)
        cumulative_delta, trace = run.cumulative_delta, TRACE * spec.actions
        may_vanish = signed or self.hold_alpha or spec.weighted or spec.checks_tables
        for feature in range(n_active(spec)):
            x = q.buffers.feature_values[listed + feature] if spec.weighted else 1.0
            if x == 0:
                continue
            start = listed_row(q, state, listed, feature) * spec.fields * spec.actions
            entries = table + start
            for other in range(spec.actions if spec.trace == CLEARING else 0):
                self.flush(entries + other, cumulative_delta)
                entries[trace + other] = ZERO_BUT_LISTED if is_listed(entries[trace + other]) else 0.0
            entry = entries + action
            self.flush(entry, cumulative_delta)
            # Writing first and counting only if it is new saves a branch; the list has a spare place.
            live[count] = start + action
            count += not is_listed(entry[trace])
            adds_up = spec.trace == ACCUMULATING or spec.trace == DUTCH
            marked = kept * entry[trace] + added * x if adds_up else added * x
            entry[trace] = ZERO_BUT_LISTED if may_vanish and marked == 0 else marked
        run.live_count = count

    def flush(self, entry: Pointer, cumulative_delta: float) -> None:
        """Make a pair's pending update."""
        actions = self.q.spec.actions
        entry[VALUE] += entry[TRACE * actions] * (cumulative_delta - entry[SETTLED_AT * actions])
        entry[SETTLED_AT * actions] = cumulative_delta

    def restart(self, factor: float) -> None:
        """Flush the live pairs, multiply what they store by `factor`, drop the dead, and reset φ and D."""
        actions, run = self.q.spec.actions, self.q.run
        live, table, cumulative_delta = self.live, self.q.row(0), run.cumulative_delta
        alive = 0
        for index in range(run.live_count):
            entry = table + live[index]
            self.flush(entry, cumulative_delta)
            entry[SETTLED_AT * actions] = 0.0
            trace = entry[TRACE * actions] * factor
            survives = factor != 0 and abs(trace) >= DEAD_BELOW
            entry[TRACE * actions] = zero_unless(survives, trace)
            live[alive] = live[index]
            alive += survives
        run.live_count = alive
        run.decay_so_far = 1.0
        run.cumulative_delta = 0.0
