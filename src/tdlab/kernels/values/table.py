"""The `q` that a method reads and updates: Q(s, a) of one run, whatever features are behind it."""

from typing import Any

from tdlab.jit import simd
from tdlab.jit.array_like import Indexed, broadcast
from tdlab.jit.faults import fault, require
from tdlab.jit.pointers import Pointer
from tdlab.jit.primitives import prefetch, rarely
from tdlab.jit.simd import Vec4
from tdlab.jit.structs import struct
from tdlab.kernels.run_state import (
    ILLEGAL,
    NO_TRACE,
    SETTLED_AT,
    SIMULATED,
    TERMINAL,
    TRACE,
    VALUE,
    VISITS,
    Buffers,
    KernelSpec,
    Run,
)
from tdlab.kernels.values.features import feature_row, feature_value, n_active, shared_step_size
from tdlab.kernels.values.rows import Values, check_action
from tdlab.kernels.values.traces import Traces, check_change, pending_update

_NO_TRACES = fault("only q has traces")
_FORGOTTEN = fault("a continuous state is known only for the episode's last n_step steps")
_NO_SUCH_STATE = fault("there is no such state")
_VISITS_ARE_OURS = fault("tdlab keeps the visit counts; count in a Table of your own")
_TERMINAL_IS_FIXED = fault("a terminal state's values stay 0")


@struct
class Table(Indexed):
    """One field of a run's table: Q itself, its visit counts, or a table of the method's own."""

    spec: KernelSpec
    run: Run
    buffers: Buffers
    field: int

    # What methods use. Indexing calls the first four.

    def item(self, state: int) -> "StateValues":
        self.check_state(state)
        return StateValues(self.spec, self, state)

    def pair(self, index: tuple[int, int]) -> float:
        state, action = index
        self.check_state(state)
        if self.spec.checks_tables:
            check_action(self.spec, action)
        if self.is_terminal(state):
            return 0.0
        return ILLEGAL if self.is_illegal(state, action) else self.value(state, action)

    def set_item(self, state: int, values: Any) -> None:
        """From a number, or one for each action."""
        for action in range(self.spec.actions):
            self.set_pair((state, action), broadcast(values, action, self.spec.actions))

    def set_pair(self, index: tuple[int, int], value: float) -> None:
        state, action = index
        if self.spec.checks_tables and self.spec.masked and self.pair(index) == ILLEGAL:
            return  # so that a loop over all pairs passes over it
        if self.spec.features or self.traced:
            self.update(state, action, 1.0, value - self.pair(index))
        elif self.may_change(state, action, value):
            self.weights(state, 0)[action] = value

    def update(self, state: int, action: int, alpha: float, delta: float) -> None:
        """w ← w + α·δ·x(s, a)"""
        change = shared_step_size(self.spec, alpha) * delta
        if self.may_change(state, action, change):
            for feature in range(n_active(self.spec)):
                self.weights(state, feature)[action] += change * feature_value(self, state, feature)

    @property
    def traces(self) -> Traces:
        if self.spec.checks_tables:
            require(self.traced, _NO_TRACES)
        return Traces(self)

    @property
    def visits(self) -> "Table":
        return self.other(VISITS)

    @property
    def shape(self) -> tuple[int, int]:
        return self.buffers.states, self.spec.actions

    # What the kernels use. It checks nothing.

    @property
    def traced(self) -> bool:
        return self.spec.trace != NO_TRACE and self.field == VALUE

    def other(self, field: int) -> "Table":
        return Table(self.spec, self.run, self.buffers, field)

    def row(self, row: int) -> Pointer:
        start = self.run.table_start + (row * self.spec.fields + self.field) * self.spec.actions
        return self.buffers.table + int(start)

    def weights(self, state: int, feature: int) -> Pointer:
        return self.row(feature_row(self, state, feature))

    def value(self, state: int, action: int) -> float:
        actions = self.spec.actions
        if self.field == VISITS:
            return self.count(state, action)
        total = -0.0  # the compiler may drop an addition of −0, but not of 0
        for feature in range(n_active(self.spec)):
            entry = self.weights(state, feature) + action
            weight = entry[0]
            if self.traced:
                weight += pending_update(self.run, entry[TRACE * actions], entry[SETTLED_AT * actions])
            total += weight * feature_value(self, state, feature)
        return total

    def four_values(self, state: int, action: int) -> Vec4:
        """Q(state, ·) from `action` on, with ILLEGAL for illegal actions and past the last."""
        # A count that the compiler knows spares it a masked read, which is slow.
        if action + simd.WIDTH <= self.spec.actions:
            return self.some_values(state, action, simd.WIDTH)
        return self.some_values(state, action, self.spec.actions % simd.WIDTH)

    def some_values(self, state: int, action: int, count: int) -> Vec4:
        spec, total = self.spec, simd.repeated(-0.0)
        for feature in range(n_active(spec)):
            entries = self.weights(state, feature) + action
            weights = simd.load(entries, count, 0.0 if feature or spec.weighted else ILLEGAL)
            if self.traced:
                traces = simd.load(entries + TRACE * spec.actions, count, 0.0)
                settled_at = simd.load(entries + SETTLED_AT * spec.actions, count, 0.0)
                weights = weights + pending_update(self.run, traces, settled_at)
            total = total + weights * feature_value(self, state, feature)
        if spec.masked or spec.weighted:
            total = total + simd.load(self.legal(state) + action, count, ILLEGAL if spec.weighted else 0.0)
        return total

    def legal(self, state: int) -> Pointer:
        buffers = self.buffers
        if self.spec.masked and self.spec.dynamics == SIMULATED:  # each run has masks of its own
            row = self.run.number if self.spec.continuous else self.run.number * buffers.states + state
            return buffers.legal + int(row * self.spec.actions)
        return buffers.legal + state * buffers.legal_stride

    def apply_mask(self, state: int, mask: Pointer, size: int, offered: Pointer) -> None:
        """Make the actions outside `mask` illegal for now, and note in `offered` which this state has had.

        A mask of fewer flags than there are actions is repeated, for each setting of the memory bits.
        """
        for action in range(self.spec.actions):
            allowed = mask[action if action < size else action % size] != 0
            self.legal(state)[action] = 0.0 if allowed else ILLEGAL
            if not self.spec.continuous:
                offered[state * self.spec.actions + action] |= allowed

    def count(self, state: int, action: int) -> float:
        """The visits to a pair. For a continuous state it is their mean over the active features."""
        visits = self.other(VISITS)
        if not self.spec.continuous:
            return float(visits.row(state)[action])
        total = 0.0
        for feature in range(self.spec.features):
            total += visits.weights(state, feature)[action]
        return total / self.spec.features

    def count_in_state(self, state: int) -> float:
        total = 0.0
        for action in range(self.spec.actions):
            total += self.count(state, action)
        return total

    def count_visit(self, state: int, action: int) -> None:
        visits = self.other(VISITS)
        if not self.spec.continuous:
            visits.row(state)[action] += 1.0
        for feature in range(self.spec.features if self.spec.continuous else 0):
            visits.weights(state, feature)[action] += 1.0

    def fetch(self, state: int) -> None:
        """Start bringing a state's row into the cache: its first few lines, of eight floats each."""
        row, size = self.row(state), self.spec.fields * self.spec.actions
        for line in range(min((size + 7) // 8, 4)):
            prefetch(row + 8 * line)
        if size % 8:  # then it may begin in the middle of a line
            prefetch(row + (size - 1))

    # Checks, made only where users' code takes part.

    def is_terminal(self, state: int) -> bool:
        return self.spec.checks_tables and rarely(state == TERMINAL)

    def is_illegal(self, state: int, action: int) -> bool:
        """A mask can change, so a pair that has been taken keeps its value."""
        spec = self.spec
        if not (spec.checks_tables and spec.masked) or self.field == VISITS:
            return False
        latest = not spec.continuous or state == self.run.steps
        return bool(latest and self.legal(state)[action] != 0 and self.count(state, action) == 0)

    def check_state(self, state: int) -> None:
        if self.spec.checks_tables and not self.is_terminal(state):
            if self.spec.continuous:
                recent = 0 <= self.run.steps - state < self.buffers.ring and state >= self.run.episode_began
                require(recent, _FORGOTTEN)
            else:
                require(0 <= state < self.buffers.states, _NO_SUCH_STATE)

    def may_change(self, state: int, action: int, amount: Any) -> bool:
        if not self.spec.checks_tables:  # an update that waits for the episode's end reports no δ to watch
            return check_change(self.run, amount) if self.spec.features else True
        require(self.field != VISITS, _VISITS_ARE_OURS)
        require(state != TERMINAL, _TERMINAL_IS_FIXED)
        self.check_state(state)
        check_action(self.spec, action)
        return check_change(self.run, amount)


@struct
class StateValues(Values):
    """Q(state, ·), read from the table as it is at each use."""

    spec: KernelSpec
    table: Table
    state: int

    def at(self, action: int) -> float:
        if self.table.is_terminal(self.state):
            return 0.0
        value = self.table.value(self.state, action)
        return float(value + self.table.legal(self.state)[action]) if self.spec.masked else value

    def four(self, action: int) -> Vec4:
        if self.table.is_terminal(self.state) or self.table.field == VISITS:
            return self.one_by_one(action)
        return self.table.four_values(self.state, action)

    def one_by_one(self, action: int) -> Vec4:
        vector = simd.repeated(ILLEGAL)
        for place in range(min(simd.WIDTH, self.spec.actions - action)):
            vector = simd.with_item(vector, place, self.at(action + place))
        return vector

    def set_item(self, action: int, value: float) -> None:
        self.table.set_pair((self.state, action), value)
