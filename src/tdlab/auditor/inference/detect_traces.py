"""Find eligibility traces from the shape of each update, whatever its size.

An update changes every entry by α·δ·e, so the changes are in the proportions of the traces.
"""

import math
from collections import Counter
from dataclasses import dataclass
from itertools import pairwise, product

from tdlab.auditor.inference.observed_update import Step
from tdlab.auditor.inference.update_log import Pair
from tdlab.auditor.recording.observations import Table


@dataclass(frozen=True)
class Traces:
    """`decay` is γλ. It is None where entries change along the path in proportions of no known kind."""

    kind: str
    decay: float | None


def fit_traces(steps: list[Step], precision: tuple[float, float]) -> Traces | None:
    """Identify the traces, if there are any, and give each step its pair's own trace."""
    spreading = sum(bool(step.others) for step in steps)
    if spreading < 3:
        return None
    successive = [(a, b) for a, b in pairwise(steps) if a.pair in b.others and b.new != b.old]
    if len(successive) <= 0.1 * sum(not step.first and step.new != step.old for step in steps):
        return None
    # Each pair may have a step size of its own, one over its visits.
    trials = (
        (*_replay(steps, kind, decay, precision, power), Traces(kind, decay))
        for power in (0, 1)
        for decay, kind in product(_decays(successive, power), ("replacing", "accumulating"))
    )
    misfits, own, traces = spreading, [1.0] * len(steps), Traces("unknown", None)
    for trial in trials:
        if trial[0] < min(misfits, 0.1 * spreading):
            misfits, own, traces = trial
        if not misfits:
            break
    if traces.decay is None:  # only a pair that had no trace is known to have a trace of 1
        own = [1.0] + [math.nan if b.pair in (a.pair, *a.others) else 1.0 for a, b in pairwise(steps)]
    for step, trace in zip(steps, own, strict=True):
        step.trace = trace
    return traces


def _decays(successive: list[tuple[Step, Step]], power: int) -> list[float]:
    """The commonest ratios of the last pair's change to this one's."""
    ratios = [
        (step.others[last.pair][1] - step.others[last.pair][0])
        / (step.new - step.old)
        * (last.visit / step.visit) ** power
        for last, step in successive
    ]
    groups = Counter(f"{ratio:.3g}" for ratio in ratios if ratio > 0)
    members = (sorted(ratio for ratio in ratios if f"{ratio:.3g}" == key) for key, _ in groups.most_common(2))
    return [group[len(group) // 2] for group in members] + ratios[:1]


def _replay(
    steps: list[Step], kind: str, decay: float, precision: tuple[float, float], power: int
) -> tuple[int, list[float]]:
    """Count the updates that such traces do not fit, and give each pair's own trace.

    A trace is dropped when its entry is seen to stay, so clearing, pruning and Watkins's cut all fit.
    """
    relative, absolute = precision
    traces: dict[Pair, float] = {}
    visits: dict[Pair, int] = {}
    misfits, own = 0, []
    for step in steps:
        visits[step.pair] = step.visit
        change = step.new - step.old
        noise = relative * (abs(step.old) + abs(step.new)) + absolute
        traces = {pair: trace * decay for pair, trace in traces.items() if trace > 1e-9}
        visible = {pair for pair, trace in traces.items() if abs(change) * trace > 100 * noise} - {step.pair}
        if not step.others and (visible or step.first):
            traces = {}
        for pair in visible - step.others.keys():
            traces.pop(pair, None)
        traces[step.pair] = 1 + (traces.get(step.pair, 0.0) if kind == "accumulating" else 0.0)
        unit = change / traces[step.pair]
        fits = all(
            abs(new - old - unit * traces.get(pair, 0.0) * (step.visit / visits.get(pair, 1)) ** power)
            <= 1e-4 * abs(change) + 4 * (noise + relative * abs(new))
            for pair, (old, new) in step.others.items()
        )
        misfits += not fits
        own.append(traces[step.pair] if fits else math.nan)
    return misfits, own


def trace_decay(tables: list[Table]) -> float | None:
    """The tables' decay, if they hold traces: their entries are only marked, decayed or cleared."""
    changes = [c for table in tables for write in table.writes[:200] for c in write.changes.values() if c[0]]
    ratios = Counter(round((new - mark) / old, 5) for old, new in changes[:2000] for mark in (0, 1) if old)
    decay = next((ratio for ratio, times in ratios.most_common(4) if 0 < ratio < 1 and times >= 10), None)
    if decay is None:
        return None
    fits = sum(
        any(
            abs(new - x) <= 1e-4 * x
            for x in (0, 1, decay, old + 1, old * decay, old * decay + 1, (old + 1) * decay)
        )
        for old, new in changes[:2000]
        if old
    )
    return decay if fits > 0.9 * len(changes[:2000]) else None


def first_untaken_change(steps: list[Step]) -> Step | None:
    """The first update to change a pair that was never taken, if many do."""
    taken: set[Pair] = set()
    found = []
    for step in steps:
        taken.add(step.pair)
        if step.others.keys() - taken:
            found.append(step)
    return found[0] if len(found) > max(10, 0.3 * len(steps)) else None
