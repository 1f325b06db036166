"""Reading action values. Q(s, a) is the sum of a weight from each active row; a table has one such row."""

from tdlab.jit.compiler import inline
from tdlab.jit.pointers import Pointer, prefetch
from tdlab.jit.simd import WIDTH, load, repeated
from tdlab.jit.simd import store as store_block
from tdlab.kernels.state import ILLEGAL, NO_TRACE, SETTLED_AT, TRACE, VISITS, KernelSpec, Run, Store


@inline
def n_fields(variant: KernelSpec) -> int:
    return 4 if variant.trace != NO_TRACE else 3 if variant.double else 2


@inline
def n_active(variant: KernelSpec) -> int:
    return variant.tilings if variant.tilings else 1


@inline
def padded(actions: int) -> int:
    return (actions + WIDTH - 1) // WIDTH * WIDTH


@inline
def working_row(variant: KernelSpec, store: Store, which: int) -> Pointer:
    return store.working + which * padded(variant.actions)


@inline
def row_start(variant: KernelSpec, store: Store, state: int, feature: int) -> int:
    """Where in a run's table the state's `feature`-th active row begins."""
    row: int = store.active[state + feature] if variant.tilings else state
    return row * n_fields(variant) * variant.actions


@inline
def active_row(variant: KernelSpec, run: Run, store: Store, state: int, feature: int) -> Pointer:
    return store.table + int(run.table_start) + row_start(variant, store, state, feature)


@inline
def fetch_row(variant: KernelSpec, run: Run, store: Store, state: int) -> None:
    """Start bringing a row of a table into the cache: its first few lines, of eight floats each."""
    row, size = active_row(variant, run, store, state, 0), n_fields(variant) * variant.actions
    for line in range(min((size + 7) // 8, 4)):
        prefetch(row + 8 * line)
    if size % 8:  # then it may begin in the middle of a line
        prefetch(row + (size - 1))


@inline
def owed(run: Run, trace: float, settled_at: float) -> float:
    """What a pair has earned through its trace since it was last brought up to date. See traces.py."""
    credit: float = run.credit
    return trace * (credit - settled_at)


@inline
def action_value(variant: KernelSpec, run: Run, store: Store, state: int, action: int, field: int) -> float:
    """Q(state, action)"""
    total = -0.0  # the compiler may drop an addition of −0, but not of 0
    for feature in range(n_active(variant)):
        pair = active_row(variant, run, store, state, feature) + action
        weight = pair[field * variant.actions]
        if variant.trace != NO_TRACE:
            weight += owed(run, pair[TRACE * variant.actions], pair[SETTLED_AT * variant.actions])
        total += weight
    return total


@inline
def read_action_values(
    variant: KernelSpec, run: Run, store: Store, state: int, field: int, values: Pointer
) -> None:
    """Fill `values` with Q(state, ·), and with ILLEGAL for illegal actions and the padding."""
    actions = variant.actions
    for block in range(padded(actions) // WIDTH):
        action = block * WIDTH
        count = actions - action
        total = repeated(-0.0)
        for feature in range(n_active(variant)):
            pairs = active_row(variant, run, store, state, feature) + action
            weights = load(pairs + field * actions, count, 0.0 if feature else ILLEGAL)
            if variant.trace != NO_TRACE:
                traces = load(pairs + TRACE * actions, count, 0.0)
                weights = weights + owed(run, traces, load(pairs + SETTLED_AT * actions, count, 0.0))
            total = total + weights
        if variant.masked:
            total = total + load(store.legal + state * store.legal_stride + action, count, 0.0)
        store_block(values + action, total)


@inline
def add_to_weights(
    variant: KernelSpec, run: Run, store: Store, state: int, action: int, field: int, amount: float
) -> None:
    """Add `amount` to one field of the action's entry in each active row."""
    for feature in range(n_active(variant)):
        active_row(variant, run, store, state, feature)[field * variant.actions + action] += amount


@inline
def visits_to_state(variant: KernelSpec, run: Run, store: Store, state: int) -> float:
    visits = active_row(variant, run, store, state, 0) + VISITS * variant.actions
    total = 0.0
    for action in range(variant.actions):
        total += visits[action]
    return total
