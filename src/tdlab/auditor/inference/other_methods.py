"""Name the methods that are not one-step and tabular: Monte Carlo, n-step, double, and linear features."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import islice, pairwise, product
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from tdlab.auditor.inference.fit_parameters import Source, declared
from tdlab.auditor.inference.from_writes import read_traced
from tdlab.auditor.inference.identify_rule import Evidence
from tdlab.auditor.inference.observed_update import Step, moves_its_row
from tdlab.auditor.inference.update_log import Pair, Replay, UpdateLog
from tdlab.auditor.recording.observations import Table, Transition
from tdlab.auditor.recording.q_snapshots import entries
from tdlab.auditor.variable_names import role_of

if TYPE_CHECKING:
    from tdlab.support.arrays import Floats

LINEAR = "linear function approximation"
_MAX_STEPS = 16
_ENOUGH = 10


class Other(NamedTuple):
    """A method's name, with an update that shows it and what its target was."""

    name: str
    step: Step
    target: str
    share: float = 1.0  # of the updates that could have shown it


def name_other(
    evidence: Evidence, transitions: list[Transition], tables: list[Table], is_box: bool
) -> Other | None:
    """What the updates follow, if it is a known method other than the three rules."""
    log = evidence.reading.log
    # Late updates answer no transition of a probe, so they are taken as they were written.
    reading = evidence.reading if evidence.traced else read_traced(log)
    if len(moved := [step for step in reading.steps if step.new != step.old]) < _ENOUGH:
        return None
    spread = [step for step in moved if step.others and not moves_its_row(step)]
    has_traces = evidence.traces and 0 < (evidence.traces.decay or 0) < 0.999 and not log.table.is_flat
    if len(spread) > len(moved) / 2 and not has_traces:
        is_weights = is_box or log.table.is_flat or role_of(log.table.name) == "weights"
        return (
            Other(LINEAR, spread[0], f"{len(spread[0].others) + 1} weights at once") if is_weights else None
        )
    if len(spread) > len(moved) / 20:
        return None
    alphas = [*declared(moved, "alpha")[:2], Source("1/n", lambda step: 1 / step.visit)]
    gammas = [source.read(moved[0]) for source in declared(moved, "gamma")[:1]] or [1.0]
    twins = [t for t in tables if t is not log.table and t.writes[0].order < log.table.writes[-1].order]
    for alpha, gamma in product(alphas, gammas):
        targets = {s: s.old + (s.new - s.old) / a for s in moved if (a := alpha.read(s)) > 0}
        tolerance = (
            4 * sum(reading.precision) * max(1e-3, *map(abs, targets.values()), 0) / alpha.read(moved[-1])
        )
        if not (gamma > 0 and tolerance > 0):
            continue
        facts = reading.steps, targets, gamma, transitions, tolerance
        found = [*_monte_carlo(*facts), *islice(_bootstrapping(log, twins, *facts), 1)]
        # With no rewards and no discount, one step looks like many.
        if found := [other for other in found if not (evidence.rule and "step" in other.name)]:
            return max(found, key=lambda other: other.share)
    return None


def _monte_carlo(
    steps: list[Step],
    targets: dict[Step, float],
    gamma: float,
    transitions: list[Transition],
    tolerance: float,
) -> Iterator[Other]:
    """Whether the targets are returns: a probe's own, or ones that follow G = R + γ·G′ in either order."""
    returns, later = [0.0], None
    for transition in reversed(transitions):
        returns.append(transition.reward + gamma * returns[-1] * (transition.episode == later))
        later = transition.episode
    known = np.array(returns)
    proofs = [step for step, target in targets.items() if transitions and _holds(known, target, tolerance)]
    successive = [(a, b) for a, b in pairwise(steps) if a in targets and b in targets and a.loop == b.loop]
    for ordered in () if transitions else (successive, [(b, a) for a, b in successive]):
        residuals = [targets[a] - gamma * targets[b] for a, b in ordered]
        # An environment of the code's own has a few rewards, which come again and again.
        rewards = np.array(
            [x for x, times in Counter(round(x, 4) for x in residuals).most_common(3) if times > 2]
        )
        fits = [
            a for (a, _), x in zip(ordered, residuals, strict=True) if _holds(rewards, x, tolerance + 1e-4)
        ]
        distinct = len({round(targets[step], 4) for step in fits})
        is_varied = distinct >= 6 or (distinct > 1 and max(map(abs, residuals)) <= tolerance)
        proofs = fits if is_varied and len(fits) > max(len(proofs), len(successive) / 2) else proofs
    if len(proofs) >= max(_ENOUGH, (0.9 if transitions else 0.15) * len(targets)):
        target = f"{targets[proofs[0]]:.6g}, the return to the episode's end"
        yield Other(
            "Monte Carlo control",
            proofs[0],
            target,
            len(proofs) / len(targets if transitions else successive),
        )


def _bootstrapping(
    log: UpdateLog,
    twins: list[Table],
    steps: list[Step],
    targets: dict[Step, float],
    gamma: float,
    transitions: list[Transition],
    tolerance: float,
) -> Iterator[Other]:
    """Whether each target is the last n rewards and then an entry: for n = 1, one of a twin table."""
    own, theirs = _values_held([log.table]), _values_held(twins)
    for n in range(1, _MAX_STEPS + 1):
        bootstraps = {
            step: (targets[step] - sum(gamma**k * reward for k, reward in enumerate(rewards))) / gamma**n
            for step, rewards in _windows(steps, transitions, n)
            if step in targets
        }
        # Zero shows nothing, and nor does a value that the twins have in common.
        plain, within = own if n == 1 else np.zeros(1), tolerance / gamma**n
        if 10 * within * len(own) > np.ptp(own) > 0 and n > 1:
            return  # any number would be near some entry
        informative = [step for step, bootstrap in bootstraps.items() if not _holds(plain, bootstrap, within)]
        proofs = [step for step in informative if _holds(theirs if n == 1 else own, bootstraps[step], within)]
        enough = max(_ENOUGH, (0.9 if transitions else 0.7) * len(informative))
        if len(proofs) >= enough and len({round(bootstraps[step], 5) for step in proofs}) > 3:
            step, entry = proofs[0], f"the entry {bootstraps[proofs[0]]:.6g}"
            if n > 1:
                target = f"{n} discounted rewards, and then {entry}"
                yield Other(f"a {n}-step method", step, target, len(proofs) / len(informative))
            else:
                taken = {proof: bootstraps[proof] for proof in proofs}
                picks = any(_picks_the_best(log, twin, taken, within) for twin in twins)
                name = "double Q-learning" if picks else "double SARSA"
                yield Other(name, step, f"{entry} of another table")


def _windows(steps: list[Step], transitions: list[Transition], n: int) -> Iterator[tuple[Step, list[float]]]:
    """The last n rewards before each update, where they belong to one episode that goes on."""
    rewards = declared(steps, "reward")[:1]
    for index, step in enumerate(steps):
        if transitions:
            window = transitions[max(0, step.transitions - n) : step.transitions]
            if len(window) == n and window[0].episode == window[-1].episode and not window[-1].ends:
                yield step, [transition.reward for transition in window]
        elif rewards and index >= n - 1 and steps[index - n + 1].loop == step.loop:
            yield step, [rewards[0].read(earlier) for earlier in steps[index - n + 1 : index + 1]]


def _picks_the_best(log: UpdateLog, twin: Table, bootstraps: dict[Step, float], tolerance: float) -> bool:
    """Whether each entry taken from the twin was at the best action of the table's own row."""
    logs = [log, UpdateLog(twin)]
    replays = [Replay(each, False) for each in logs]
    updates = sorted(((u, i) for i in (0, 1) for u in logs[i].updates), key=lambda one: one[0].write.order)
    due, best = {step.order: x for step, x in bootstraps.items()}, []
    written: dict[Pair, float] = {}
    for update, which in updates:
        if which == 0 and (bootstrap := due.get(update.write.order)) is not None:
            pairs = [pair for pair, value in written.items() if abs(value - bootstrap) <= tolerance]
            rows = [(replays[0].row(row), action) for row, action in pairs]
            if rows:
                best.append(any(row.get(a, 0.0) >= max(row.values(), default=0.0) for row, a in rows))
        replays[which].apply(update)
        written |= {replays[1].pair(path): new for path, (_, new) in update.changes.items() if which}
    return bool(best) and sum(best) >= 0.98 * len(best)


def _values_held(tables: Iterable[Table]) -> Floats:
    values = [0.0]
    for table in tables:
        values += entries(table.initial).values()
        values += (new for write in table.writes for _, new in write.changes.values())
    return np.unique(values)


def _holds(values: Floats, value: float, tolerance: float) -> bool:
    return math.isfinite(value) and bool((np.abs(values - value) <= tolerance).any())
