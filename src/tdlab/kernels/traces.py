"""Eligibility traces in constant time a step (Wiering and Schmidhuber, "Fast Online Q(λ)", 1998).

The textbook adds α·δ·e to every entry and then multiplies every trace by γλ. Here a run keeps

    decay_so_far  φ = (γλ)ᵗ, and each pair stores e / φ, which time does not change;
    credit        D = Σ α·δ·φ, and each pair stores the D at which it was last brought up to date.

A pair is then owed (e / φ)·(D − its own D), which is added whenever it is read. Where each pair has an α
of its own, and in true online SARSA(λ), α goes into the trace and stays out of D.
"""

import numpy as np

from tdlab.jit.compiler import inline
from tdlab.jit.pointers import Pointer, either
from tdlab.kernels.schedules import by_visits
from tdlab.kernels.state import (
    ACCUMULATING,
    BY_VISITS,
    CLEARING,
    SETTLED_AT,
    TRACE,
    TRUE_ONLINE,
    VALUE,
    VISITS,
    KernelSpec,
    Run,
    Store,
)
from tdlab.kernels.table import active_row, add_to_weights, n_active, owed, row_start

RESTART_BELOW = 1e-4
"""Letting φ fall further would lose digits."""
DEAD_BELOW = 1e-14
ZERO_BUT_LISTED = -0.0
"""A trace of +0 is not in the live list. This one is, and must not be listed again."""


@inline
def live_pairs(variant: KernelSpec, run: Run, store: Store) -> Pointer:
    return store.live + int(run.number) * (store.rows * variant.actions + 1)


@inline
def settle(variant: KernelSpec, run: Run, pair: Pointer) -> None:
    """Pay a pair what it is owed."""
    pair[VALUE] += owed(run, pair[TRACE * variant.actions], pair[SETTLED_AT * variant.actions])
    pair[SETTLED_AT * variant.actions] = run.credit


@inline
def mark(variant: KernelSpec, run: Run, store: Store, kept: float, added: float) -> None:
    """e(S, A) ← kept·e(S, A) + added"""
    trace = TRACE * variant.actions
    scaled = added / run.decay_so_far
    for feature in range(n_active(variant)):
        row = active_row(variant, run, store, run.state, feature)
        if variant.trace == CLEARING:
            for other in range(variant.actions):
                settle(variant, run, row + other)
                row[trace + other] = ZERO_BUT_LISTED if is_listed(row[trace + other]) else 0.0
        pair = row + run.action
        settle(variant, run, pair)
        # Writing first and counting only if it is new saves a branch; the list has a spare place.
        live_pairs(variant, run, store)[run.live_count] = (
            row_start(variant, store, run.state, feature) + run.action
        )
        run.live_count += not is_listed(pair[trace])
        if variant.trace == ACCUMULATING or variant.trace == TRUE_ONLINE:
            marked = kept * pair[trace] + scaled
        else:
            marked = scaled
        pair[trace] = ZERO_BUT_LISTED if variant.trace == TRUE_ONLINE and marked == 0 else marked


@inline
def is_listed(trace: float) -> bool:
    return bool(np.float64(trace).view(np.int64) != 0)


@inline
def restart(variant: KernelSpec, run: Run, store: Store, factor: float) -> None:
    """Settle the live pairs, multiply what they store by `factor`, drop the dead, and start φ and D anew."""
    live = live_pairs(variant, run, store)
    table = store.table + run.table_start
    alive = 0
    for index in range(run.live_count):
        pair = table + live[index]
        settle(variant, run, pair)
        pair[SETTLED_AT * variant.actions] = 0.0
        trace = pair[TRACE * variant.actions] * factor
        survives = abs(trace) >= DEAD_BELOW
        pair[TRACE * variant.actions] = either(survives, trace, 0.0)
        live[alive] = live[index]
        alive += survives
    run.live_count = alive
    run.decay_so_far = 1.0
    run.credit = 0.0


@inline
def decay(variant: KernelSpec, run: Run, store: Store, factor: float) -> None:
    """Multiply every trace by `factor`; 0 clears them."""
    run.decay_so_far *= factor
    if run.decay_so_far < RESTART_BELOW:
        restart(variant, run, store, run.decay_so_far)


@inline
def traced_update(variant: KernelSpec, run: Run, store: Store, alpha: float, delta: float) -> None:
    """Mark (S, A), then Q ← Q + α·δ·e everywhere."""
    own_alpha = variant.alpha_kind == BY_VISITS
    kept = 1.0
    if own_alpha and variant.trace == ACCUMULATING:
        # The trace holds the pair's previous α, which the new one replaces.
        visits = active_row(variant, run, store, run.state, 0)[VISITS * variant.actions + run.action]
        kept = alpha / max(by_visits(run.alpha, store.powers, max(visits - 1, 1.0)), 1e-300)
    mark(variant, run, store, kept, alpha if own_alpha else 1.0)
    run.credit += (delta if own_alpha else alpha * delta) * run.decay_so_far


@inline
def true_online_update(
    variant: KernelSpec, run: Run, store: Store, alpha: float, delta: float, value: float
) -> None:
    """True online SARSA(λ) with dutch traces (van Seijen and others, 2016). x marks the active entries.

    e ← e + α·(1 − eᵀx)·x
    w ← w + (δ + Q − Q_old)·e − α·(Q − Q_old)·x
    """
    overlap = 0.0
    for feature in range(n_active(variant)):
        overlap += active_row(variant, run, store, run.state, feature)[TRACE * variant.actions + run.action]
    mark(variant, run, store, 1.0, alpha * (1 - overlap * run.decay_so_far))
    drift = value - run.old_value
    run.credit += (delta + drift) * run.decay_so_far
    add_to_weights(variant, run, store, run.state, run.action, VALUE, -alpha * drift)
