"""What every check is given, and how it records a finding."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

from tdlab.auditor.audit_report import REMEDIES, TARGETS, AuditReport, Finding, Line
from tdlab.auditor.inference.fit_parameters import Fit, Source, TargetPolicy, constant, declared
from tdlab.auditor.inference.identify_rule import Evidence, Target
from tdlab.auditor.inference.observed_update import Step
from tdlab.auditor.inference.update_log import Update
from tdlab.auditor.recording.observations import Site, Table
from tdlab.auditor.variable_names import role_of


def add_finding(
    report: AuditReport,
    check: str,
    message: str,
    step: Step | str,
    expected: str,
    observed: str,
    severity: Literal["error", "warning"] = "error",
    remedy: str | None = None,
    site: Site | None = None,
) -> None:
    """Record a finding, unless the check has one already."""
    if any(finding.id == check for finding in report.findings):
        return
    line = Line.at(step.site if isinstance(step, Step) else site)
    remedy = remedy or REMEDIES[check]
    report.findings.append(Finding(check, severity, message, str(step), expected, observed, remedy, line))


def add_wrong_target(
    report: AuditReport,
    fit: Fit,
    check: str,
    message: str,
    target: Target,
    right: tuple[str, float],
    used: str = "B",
    severity: Literal["error", "warning"] = "error",
) -> None:
    """Record that an update took one value from the next state where `right` belongs."""
    step, (name, value) = target.step, right
    step.reward = fit.reward.read(step)
    expected = f"{name} = {value:.6g}, which makes Q(S, A) {fit.predict(step, value):.6g}"
    observed = f"{used} = {0.0 if target.zero else target.value:.6g}, which made Q(S, A) {step.new:.6g}"
    add_finding(report, check, message, step, expected, observed, severity)


@dataclass
class Case:
    """The evidence on one table, and the report being written. `settings` are the user's stated values."""

    evidence: Evidence
    report: AuditReport
    settings: Mapping[str, float]
    beside: list[Table]  # the other tables that the same code changed

    @cached_property
    def overwrites(self) -> list[tuple[Update, float]]:
        """The writes that created an entry holding just the reward."""
        updates = [update for update in self.evidence.reading.log.updates if update.write.variables]
        created = [(update, value) for update in updates for value in update.created.values()]
        bare = [(update, value) for update, value in created if value in _rewards(update)]
        is_varied = len({value for _, value in bare}) > 1
        return bare if is_varied and len(bare) > max(4, 0.8 * len(created)) else []

    @property
    def fit(self) -> Fit:
        assert self.evidence.fit is not None
        return self.evidence.fit

    @cached_property
    def steps(self) -> list[Step]:
        """The steps whose update could be read."""
        return [target.step for target in self.evidence.targets]

    def declared(self, role: str, steps: list[Step] | None = None) -> list[Source]:
        if role in self.settings:
            return [constant(self.settings[role])]
        return declared(steps or self.steps, role)

    def right(self, step: Step, rule: str) -> tuple[str, float]:
        """The B that a rule would have used."""
        if rule == "sarsa" and step.next_action in step.next_values:
            return TARGETS[rule], step.next_values[step.next_action]
        if rule != "expected-sarsa":
            return TARGETS["q-learning"], max(step.next_values.values())
        if self.evidence.fit and self.evidence.fit.policy:
            return TARGETS[rule], self.evidence.fit.policy.expectations(step)[0]
        epsilon = next((e for s in self.declared("epsilon") if 0 <= (e := s.read(step)) <= 1), 0.1)
        return f"{TARGETS[rule]} at ε = {epsilon:g}", TargetPolicy(constant(epsilon)).expectations(step)[0]


def _rewards(update: Update) -> list[float]:
    return [value for name, value in (update.write.variables or {}).items() if role_of(name) == "reward"]


def rounded(number: float) -> float:
    return float(f"{number:.5g}")
