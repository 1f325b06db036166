"""What a reader should know beside an estimate from a log."""

import numpy as np

from tdlab.learning.offline.cross_checks import markov_notes
from tdlab.learning.offline.log_data import LogData
from tdlab.learning.offline.uncertainty import Uncertainty
from tdlab.support.arrays import Bools
from tdlab.support.labels import quoted

_MAX_NAMED = 5


def log_notes(data: LogData) -> tuple[str, ...]:
    notes = [*markov_notes(data), *data.log.notes]
    if data.log.bins:
        notes.append(
            "The interval takes all numbers in a bin as alike, and does not cover what that loses; "
            "see whether the value moves with more bins."
        )
    if left_out := len(data.log.steps.state) - len(data.model.steps.state):
        notes.append(f"Steps left out, as the log does not show what comes after them: {left_out:,}.")
    if not data.model.start.any():
        notes.insert(0, "The log does not show where episodes begin, so there is no one value; give start.")
    return tuple(notes)


def scarcity_notes(data: LogData, scarce: Bools) -> list[str]:
    kinds = {
        f"Pairs with fewer than {data.enough} steps, too few to trust": scarce & data.model.tried,
        "Pairs never tried, which have no value": scarce & ~data.model.tried,
    }
    return [
        f"{kind} ({pairs.sum():,}): {_named(data, np.flatnonzero(pairs))}."
        for kind, pairs in kinds.items()
        if pairs.any()
    ]


def coverage_notes(data: LogData, uncertainty: Uncertainty) -> list[str]:
    ranked = uncertainty.pairs_that_widen
    if not len(ranked) or np.sum(uncertainty.widening) < 0.01 * np.ptp(uncertainty.interval):
        return []
    return [
        "The candidate goes beyond the data, which widens the interval. The pairs that matter most, "
        f"with few steps or none: {_named(data, ranked)}."
    ]


def _named(data: LogData, pairs: np.ndarray) -> str:
    rows, first = data.rows, pairs[:_MAX_NAMED].tolist()
    named = ", ".join(
        f"({quoted(data.state_labels[row])}, {quoted(rows.actions[action])})"
        for row, action in (divmod(pair, len(rows.actions)) for pair in first)
    )
    return named + (f" and {len(pairs) - len(first):,} more" if len(pairs) > len(first) else "")
