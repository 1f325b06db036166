"""Check each table of a run, and pick the one that was meant."""

from collections import defaultdict
from dataclasses import dataclass
from statistics import mode

from gymnasium.spaces import Box

from tdlab.auditor.audit_report import RULES, AuditReport, Line
from tdlab.auditor.checks.context import Case, add_finding
from tdlab.auditor.checks.run_checks import ProbeFacts, check_updates
from tdlab.auditor.harness.run_once import Run
from tdlab.auditor.inference.detect_traces import trace_decay
from tdlab.auditor.inference.flat_tables import unflattened
from tdlab.auditor.inference.from_probe import episodes_changed, learn_mapping, read_probed
from tdlab.auditor.inference.from_writes import read_traced
from tdlab.auditor.inference.identify_rule import Evidence
from tdlab.auditor.inference.observed_update import Reading
from tdlab.auditor.inference.other_methods import LINEAR, name_other
from tdlab.auditor.inference.update_log import UpdateLog
from tdlab.auditor.isolation.job import Job
from tdlab.auditor.recording.observations import Table, Transition
from tdlab.auditor.variable_names import is_plain, role_of, rule_named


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
        return bool(self.report.rule or self.report.errors or self.report.other)

    @property
    def wants_more(self) -> bool:
        errors = [finding.id for finding in self.report.errors]
        is_settled = self.report.other or errors[1:] or errors == ["unexplained-update"]
        return self.evidence.wants_more and not is_settled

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
        is_q = role_of(self.table.name) == "q"
        plain = self.named == expect and is_plain(next(filter(rule_named, self.table.context)))
        return (
            self.named in (None, expect) and (self.decided or is_q),
            bool(report.errors) and (report.rule == expect or (plain and is_q)),
            report.rule == expect,
            self.named == expect,
            self.decided,
            report.rule is not None,
            is_q,
            report.trace is not None,
            any(write.keys for write in self.table.writes),  # and so it is no mere view of another
        )


def verdict_on_run(job: Job, run: Run) -> Verdict | None:
    """The verdict on the table that was meant, with a note on each other method that ran."""
    transitions = run.watcher.transitions
    firsts: dict[tuple[str, ...], list[Table]] = defaultdict(list)
    for table in run.watcher.tables:
        if table.changed > 2:
            firsts[table.context].append(table)
    tables = (unflattened(t, transitions) if t.is_flat else t for same in firsts.values() for t in same[:3])
    logs = sorted(map(UpdateLog, tables), key=lambda log: role_of(log.table.name) != "q")
    learning = episodes_changed(run.watcher.tables, transitions)

    verdicts: list[Verdict] = []
    for log in logs:
        table = log.table
        named = run.plan.entry or not job.name or job.name.rpartition(".")[2] in table.context
        repeats = sum(verdict.table.context == table.context for verdict in verdicts)
        # Counts, traces and policies are updated beside a table that has been explained.
        beside = any(v.report.rule and v.table.context[1:] == table.context[1:] for v in verdicts)
        if named and repeats < 2 and _could_be_q(log) and (not beside or _is_named_q(table.name)):
            verdicts.append(verdict_on_table(job, run, _evidence(log, transitions, learning)))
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


def _evidence(log: UpdateLog, transitions: list[Transition], learning: set[int]) -> Evidence:
    """`learning` holds the episodes in which any table changed."""

    def read(log: UpdateLog) -> Reading:
        mapping = learn_mapping(log, transitions)
        return read_probed(log, transitions, mapping, learning) if mapping else read_traced(log)

    evidence = Evidence(read(log))
    if default := evidence.default_value():
        evidence = Evidence(read(UpdateLog(log.table, default)))
    has_few_loops = len({step.loop for step in evidence.steps}) < 3
    if evidence.traced and has_few_loops and not evidence.rule:
        by_name = Evidence(read_traced(log, by_name=True))
        return by_name if by_name.rule else evidence
    return evidence


def verdict_on_table(job: Job, run: Run, evidence: Evidence, rule: str | None = None) -> Verdict:
    """`rule` is given where another run has shown it."""
    report, reading, stage = job.blank_report(), evidence.reading, run.stage
    transitions, tables = run.watcher.transitions, run.watcher.tables
    verdict = Verdict(run, evidence, report)
    report.entry = run.plan.entry or next(filter(rule_named, verdict.code), "the script")
    report.method, report.updates = reading.method, len(reading.steps)
    report.line = Line.at(mode(step.site for step in reading.steps)) if reading.steps else None
    if rule and evidence.inner and not evidence.breaks_down:
        evidence.rule = rule
    probe = ProbeFacts(
        knows_terminals=any(one.knows_terminals for one in stage.probes),
        tells_truncation=run.plan.convention.values > 3 and stage.truncates,
        is_continuous=any(isinstance(one.observation_space, Box) for one in stage.probes),
    )
    case = Case(evidence, report, job.settings, _traces_beside(reading, tables))
    # Half of a twin's entries are its own at first, so a double method may pass for a plain one.
    has_rows = bool(reading.steps and reading.steps[0].row)
    has_odd_traces = evidence.traces and not evidence.traces.decay
    is_sure = has_rows and evidence.rule and not evidence.unexplained and not has_odd_traces
    other = None if is_sure else name_other(evidence, transitions, tables, probe.is_continuous)
    if other is None and has_rows:
        check_updates(case, probe)
    elif other is None:
        report.without_verdict("audit", f"the entries of {verdict.table.name} match no state-action pairs")
    elif other.name == LINEAR:
        reason = f"an update moves {other.target}; the audit cannot check function approximation"
        report.without_verdict("audit", reason).other = LINEAR
    else:
        report.other, message = other.name, f"the target is that of {other.name}, not {RULES[job.expect]}"
        remedy = "Use one reward and one table. If the method is meant, the audit cannot check it further."
        expected = "one reward, and then a value from Q(S′, ·)"
        add_finding(report, "wrong-rule", message, other.step, expected, other.target, remedy=remedy)
    excuses = dict(run.excuses)
    if stage.invented and (evidence.traced or any(isinstance(x, int) for x in stage.invented.values())):
        reason = f"the audit had to make up {', '.join(stage.invented)}, which may be why updates do not fit"
        excuses |= dict.fromkeys(("unexplained-update", "wrong-step-size"), reason)
    for finding in [finding for finding in report.findings if finding.id in excuses]:
        report.findings.remove(finding)
        report.undecided[finding.id] = excuses[finding.id]
        if not verdict.decided:
            report.without_verdict("audit", excuses[finding.id])
    return verdict


def _traces_beside(reading: Reading, tables: list[Table]) -> list[Table]:
    """The tables of traces that the same code keeps, if they can serve no other table."""
    by_name, table = defaultdict(list), reading.log.table
    first, last = (reading.steps[0].order, reading.steps[-1].order) if reading.steps else (0, 0)
    for other in tables:
        meanwhile = other.writes[0].order < last and other.writes[-1].order > first
        if meanwhile and other.name != table.name and other.context[1:] == table.context[1:]:
            by_name[other.name].append(other)
    if any(map(_is_named_q, by_name)):
        return []
    return next((same for same in by_name.values() if trace_decay(same)), [])


def _note(other: Verdict) -> str:
    errors = [finding.id for finding in other.report.errors if other.report.rule == other.report.expect]
    seen = other.report.rule or other.report.other or "none of the three rules"
    faults = "".join(f", with {error}" for error in errors)
    return f"another table, in {other.report.entry}, follows {seen}{faults}"


def _is_named_q(name: str) -> bool:
    return role_of(name) == "q" or rule_named(name) is not None


def _could_be_q(log: UpdateLog) -> bool:
    """Counts, logs and traces are tables too, but they hold whole numbers, are set once, or just decay."""
    updates = [u for u in log.updates if u.learns and u.changes and u.write.variables is not None]
    is_q = role_of(log.table.name) == "q"
    if len({update.leader for update in updates}) > 0.9 * len(updates) or len(updates) < 3:
        return is_q and len({update.write.site for update in updates}) < len(updates) > 2
    if is_q:
        return True
    fractions = sum(new % 1 != 0 for update in updates for _, new in update.changes.values())
    return fractions >= 10 and not trace_decay([log.table])
