"""What each update proves once α, γ and R are known, and the rule that follows."""

import math
from collections import Counter
from dataclasses import dataclass
from functools import cached_property

from tdlab.auditor.inference.detect_traces import fit_traces
from tdlab.auditor.inference.fit_parameters import Fit, fit_update
from tdlab.auditor.inference.observed_update import Reading, Step
from tdlab.auditor.inference.update_log import Pair

_ENOUGH_INFORMATIVE = 10  # fewer updates that tell the rules apart, and the audit looks for longer


@dataclass(frozen=True)
class Target:
    """The B that an update used, and everything that it equals."""

    step: Step
    value: float
    zero: bool
    executed: bool
    greedy: bool
    entry: bool
    expectation: bool
    within_row: bool

    @property
    def tied(self) -> bool:
        values = list(self.step.next_values.values())
        return values.count(max(values)) > 1


def explain(step: Step, fit: Fit, used: set[Pair]) -> Target | None:
    """None where the update cannot be read: it changed nothing, or its α or its trace is unknown."""
    value, tolerance = fit.bootstrap(step)
    values = step.next_values
    is_finite = all(map(math.isfinite, (value, *values.values())))
    if (step.new == step.old and not step.is_lifted) or not is_finite:
        return None

    def equals(other: float) -> bool:
        return abs(value - other) <= tolerance

    entry = any(map(equals, values.values()))
    # A maximum may leave out actions that are illegal, and those are never taken.
    taken = [x for action, x in values.items() if step.reward is not None or (step.next_row, action) in used]
    return Target(
        step,
        value,
        zero=equals(0),
        executed=step.next_action in values and equals(values[step.next_action]),
        greedy=entry and value + tolerance >= max(taken, default=-math.inf),
        entry=entry,
        expectation=bool(values and fit.policy) and any(map(equals, fit.policy.expectations(step))),  # type: ignore[union-attr]
        within_row=bool(values)
        and min(values.values()) - tolerance <= value <= max(values.values()) + tolerance,
    )


def explain_all(steps: list[Step], fit: Fit) -> list[Target]:
    used = {step.pair for step in steps}
    return [target for step in steps if (target := explain(step, fit, used))]


class Evidence:
    """The one explanation that probed and traced code share."""

    def __init__(self, reading: Reading) -> None:
        self.reading, self.steps = reading, reading.steps
        self.traced = reading.method == "trace"
        self.traces = fit_traces(self.steps, reading.precision)
        self.fit = fit_update(self.steps, reading.precision)
        self.targets = explain_all(self.steps, self.fit) if self.fit else []
        self.inner = [t for t in self.targets if not t.step.ending and t.step.next_values]
        """The updates within an episode, where both the next state and the next action are known."""
        self.slack = 2 if self.traced else 0
        """Tracing can miss an episode's end, so a few odd updates prove nothing."""
        self.averages = self._averages()

    def _averages(self) -> bool:
        """Whether the targets are averages of the next row."""
        untied = [t for t in self.inner if not t.tied and t.step.sure]
        between = [t for t in untied if t.within_row and not t.entry]
        if sum(t.expectation for t in between) > self.slack + 2:
            return True
        is_within_rows = sum(t.within_row for t in untied) > 0.98 * len(untied)
        return is_within_rows and len(between) > max(10, len(untied) / 2)

    def default_value(self) -> float | None:
        """What a missing entry stands for, as in `q.get(pair, 5.0)`, if pairs' first updates agree on it."""
        fit = self.fit
        olds: list[float] = []
        for step in self.steps:
            if fit and step.assumed and (alpha := fit.alpha.read(step)) < 1:
                # The next value is in the table, or else it is the same default.
                rest = step.new - alpha * fit.reward.read(step)
                guesses = [
                    (rest - alpha * fit.gamma * b) / (1 - alpha) for b in (0.0, *step.next_values.values())
                ]
                olds += {round(old, 6) for old in (*guesses, rest / (1 - alpha + alpha * fit.gamma))}
        old, times = Counter(olds).most_common(1)[0] if olds else (0.0, 0)
        return old if times >= 5 else None

    def explains(self, target: Target) -> bool:
        """Whether the target comes from the next row in the way that the others do."""
        if not self.averages:
            return target.entry
        exact = self.fit and self.fit.policy and not self.traced  # a traced row may hold illegal actions
        return target.expectation or (target.within_row and not exact)

    @cached_property
    def unexplained(self) -> list[Target]:
        """The updates within an episode that no rule explains. Ties under an average are checked apart."""
        blamed = (t for t in self.inner if t.step.sure and not (self.averages and t.tied))
        return [target for target in blamed if not self.explains(target)]

    @property
    def breaks_down(self) -> bool:
        """Whether too many updates are unexplained for any rule to be named."""
        informative = sum(t.step.sure and not (t.zero and t.entry) for t in self.inner)
        return len(self.unexplained) > max(2 + self.slack, (0.2 if self.traced else 0.03) * informative)

    @cached_property
    def not_executed(self) -> list[Target]:
        return [target for target in self.inner if target.entry and not target.executed]

    @cached_property
    def not_greedy(self) -> list[Target]:
        return [target for target in self.inner if target.entry and not target.greedy]

    @cached_property
    def rule(self) -> str | None:
        """The simplest rule that fits. SARSA with a redrawn action is still called SARSA."""
        if self.breaks_down:
            return None
        if self.averages:
            return "expected-sarsa"
        if len(self.not_greedy) > self.slack:
            return "sarsa"
        return "q-learning" if len(self.not_executed) > self.slack + 1 else None

    @property
    def wants_more(self) -> bool:
        """Whether a longer look might change the verdict."""
        if self.breaks_down:
            return False
        # The first episodes on a grid are long, and only an ending shows whether terminal rows are masked.
        endings = sum(step.first for step in self.steps)
        nonzero = self.steps and any(self.steps[0].values.values())
        if self.traced and endings < 8 and (nonzero or self.reading.skipped):
            return True
        if self.averages:
            return False
        return max(len(self.not_greedy), len(self.not_executed)) < _ENOUGH_INFORMATIVE + self.slack or (
            self.rule == "q-learning" and len(self.not_executed) < 1.6 * _ENOUGH_INFORMATIVE
        )
