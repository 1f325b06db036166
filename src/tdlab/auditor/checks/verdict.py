"""Evaluate each table of a run, and pick the one that was meant."""

from dataclasses import dataclass

from gymnasium.spaces import Box

from tdlab.auditor.audit_report import AuditReport
from tdlab.auditor.checks.context import Case
from tdlab.auditor.checks.n_step_and_double import check_relatives
from tdlab.auditor.checks.run_checks import Circumstances, check_updates
from tdlab.auditor.harness.run_once import Run
from tdlab.auditor.inference.from_final_table import reconstruct
from tdlab.auditor.inference.from_probe import episodes_changed, learn_mapping, read_probed
from tdlab.auditor.inference.from_writes import read_traced
from tdlab.auditor.inference.identify_rule import Evidence
from tdlab.auditor.inference.observed_update import Reading
from tdlab.auditor.inference.update_log import UpdateLog
from tdlab.auditor.isolation.job import Job
from tdlab.auditor.recording.observations import Table
from tdlab.auditor.variable_names import is_plain, role, rule_named


@dataclass
class Verdict:
    """The report on one table of one run. `alone` says that the run learned no other."""

    run: Run
    evidence: Evidence
    report: AuditReport
    alone: bool = True

    @property
    def table(self) -> Table:
        return self.evidence.reading.log.table

    @property
    def named(self) -> str | None:
        """The rule that the code around the table is named after."""
        return next(filter(None, map(rule_named, self.table.context)), None)

    @property
    def decided(self) -> bool:
        return bool(self.report.rule or self.report.errors)

    @property
    def is_other(self) -> bool:
        """Whether this is, by its name and its behaviour, another method than the one expected."""
        return self.named not in (None, self.report.expect) and self.report.rule != self.report.expect

    @property
    def code(self) -> tuple[str, ...]:
        """The functions and classes that update the table, whatever their options."""
        return tuple(name for name in self.table.context[1:] if name.isidentifier())

    def rank(self) -> tuple[bool, ...]:
        """The method meant is named or behaves as expected. If several do, one with errors comes first."""
        report, expect = self.report, self.report.expect
        is_q = role(self.table.name) == "q"
        plain = self.named == expect and is_plain(next(filter(rule_named, self.table.context)))
        return (
            self.named in (None, expect) and (self.decided or is_q),
            bool(report.errors) and (report.rule == expect or (plain and is_q)),
            report.rule == expect,
            self.named == expect,
            self.decided,
            report.rule is not None,
            is_q,
        )


def evaluate_run(job: Job, outcome: Run) -> Verdict | None:
    """The verdict on the table that was meant, with a note on each other method that ran."""
    transitions = outcome.watcher.transitions
    logs = sorted(map(UpdateLog, outcome.watcher.tables), key=lambda log: role(log.table.name) != "q")
    learning = episodes_changed(logs, transitions)

    def read(log: UpdateLog) -> Reading:
        mapping = learn_mapping(log, transitions)
        return read_probed(log, transitions, mapping, learning) if mapping else read_traced(log)

    verdicts: list[Verdict] = []
    for log in logs:
        table = log.table
        named = outcome.plan.entry or not job.name or job.name in table.context
        repeats = sum(verdict.table.context == table.context for verdict in verdicts)
        # Counts, traces and policies are updated beside a table that has been explained.
        beside = any(v.report.rule and v.table.context[1:] == table.context[1:] for v in verdicts)
        if named and repeats < 2 and _could_be_q(log) and (not beside or _is_named_q(table.name)):
            evidence = Evidence(read(log))
            if default := evidence.default_value():
                evidence = Evidence(read(UpdateLog(table, default)))
            verdicts.append(_verdict(job, outcome, evidence))
    # Where one function follows several rules, by its options, the expected one is meant.
    conforming = {verdict.code for verdict in verdicts if verdict.report.rule == job.expect}
    eligible = [v for v in verdicts if v.report.rule == job.expect or v.code not in conforming]
    if not eligible:
        return None
    best = max(eligible, key=Verdict.rank)
    others = [v for v in verdicts if v is not best and (v.report.rule or (v.decided and v.code != best.code))]
    best.alone = not others
    notes = {_note(v): None for v in others if (v.code, v.report.rule) != (best.code, best.report.rule)}
    best.report.notes += list(notes)[:4]
    return best


def evaluate_final_table(job: Job, outcome: Run) -> Verdict | None:
    """The verdict on the table that the run returned, for when none could be watched."""
    transitions = outcome.watcher.transitions
    table = reconstruct(outcome.result, transitions)
    if table is None or not (mapping := learn_mapping(log := UpdateLog(table), transitions)):
        return None
    reading = read_probed(log, transitions, mapping, set())
    reading.method = "final-table"
    return _verdict(job, outcome, Evidence(reading))


def _verdict(job: Job, outcome: Run, evidence: Evidence) -> Verdict:
    report, reading, probes = job.blank_report(), evidence.reading, outcome.stage.probes
    verdict = Verdict(outcome, evidence, report)
    report.entry = outcome.plan.entry or next(filter(rule_named, verdict.code), "the script")
    report.method, report.updates = reading.method, len(reading.steps)
    circumstances = Circumstances(
        knows_terminals=any(probe.knows_terminals for probe in probes),
        tells_truncation=outcome.plan.convention.values > 3 and outcome.stage.truncates,
        is_continuous=any(isinstance(probe.observation_space, Box) for probe in probes),
    )
    case = Case(evidence, report, job.settings)
    if not check_relatives(case, outcome.watcher.transitions, outcome.watcher.tables):
        check_updates(case, circumstances)
    return verdict


def _note(other: Verdict) -> str:
    errors = [finding.id for finding in other.report.errors if other.report.rule == other.report.expect]
    seen = other.report.rule or "none of the three rules"
    return f"another table, in {other.report.entry}, follows {seen}" + "".join(
        f", with {error}" for error in errors
    )


def _is_named_q(name: str) -> bool:
    return role(name) == "q" or rule_named(name) is not None


def _could_be_q(log: UpdateLog) -> bool:
    """Counts, logs and drawings are tables too, but their entries are whole numbers or are set only once."""
    updates = [
        update
        for update in log.updates
        if update.learns and update.changes and update.write.variables is not None
    ]
    if role(log.table.name) == "q":
        return bool(updates)
    fractions = sum(not new.is_integer() for update in updates for _, new in update.changes.values())
    return fractions >= 10 and len({update.leader for update in updates}) < 0.9 * len(updates)
