"""Find a way to run the code, and run it until there is a verdict."""

import time
import warnings
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from tdlab.auditor.audit_report import ADAPTER, AuditReport
from tdlab.auditor.checks.action_choice import (
    check_evaluation,
    check_tie_bias,
    check_tie_expectation,
    exploring_share,
)
from tdlab.auditor.checks.verdict import Verdict, evaluate_final_table, evaluate_run
from tdlab.auditor.harness.load_source import describe_failure
from tdlab.auditor.harness.probe_env import CONVENTIONS
from tdlab.auditor.harness.run_once import BUDGET, Plan, Run, run
from tdlab.auditor.inference.from_probe import episodes_changed, read_probed
from tdlab.auditor.inference.update_log import UpdateLog
from tdlab.auditor.isolation.job import Job
from tdlab.auditor.recording.observations import Table
from tdlab.auditor.recording.q_snapshots import entries
from tdlab.auditor.recording.watcher import Until
from tdlab.auditor.variable_names import role, rule_named
from tdlab.errors import InputError

_LONGER = 8  # how much longer the second look is
_MOST_ENTRIES = 5
_SMALLEST = (4, 2)


def examine(job: Job) -> AuditReport:
    """Audit the job's code in this process."""
    with warnings.catch_warnings(action="ignore"), np.errstate(all="ignore"):
        return _Examination(job).report()


class _Examination:
    def __init__(self, job: Job) -> None:
        self.job, self.deadline = job, time.monotonic() + job.time_limit
        self.runs: list[Run] = []

    def report(self) -> AuditReport:
        best = None
        for plan in self._plans():
            verdict = self._attempt(plan)
            if verdict and (best is None or verdict.rank() > best.rank()):
                best = verdict
            if (best and best.decided and (self.job.name or not best.is_other)) or not self._has_time():
                break
        if best is None:
            return self._failure().close()
        if best.report.rule:
            self._check_habits(best)
        self._add_caveats(best)
        return best.report.close()

    def _has_time(self) -> bool:
        return time.monotonic() < self.deadline

    def _plans(self) -> Iterator[Plan]:
        job = self.job
        if job.payload or job.name:
            yield Plan(job.name or job.label)
            if job.payload:
                return
            yield from (Plan(job.name, env) for env in self.runs[0].environments[:1])
        yield Plan()
        if job.name:
            if job.name not in self.runs[-1].names and not self.runs[-1].failure:
                defined = ", ".join(self.runs[-1].entries) or "none"
                raise InputError(
                    f"{job.label}: there is no {job.name!r}; name one that may learn ({defined})."
                )
            return
        script, learned = self.runs[-1], any(run.learned for run in self.runs)
        if isinstance(script.failure, ImportError | SyntaxError) and not script.entries:
            return
        untried = [name for name in script.entries if not learned or rule_named(name) in (job.expect, None)]
        for entry in untried[:_MOST_ENTRIES]:
            if rule_named(entry) == job.expect or not any(
                run.learned for run in self.runs if not run.failure
            ):
                yield Plan(entry)
                yield from (Plan(entry, env) for env in script.environments[:1])

    def _run(self, plan: Plan) -> Run:
        self.runs.append(run(self.job, plan, self.deadline))
        return self.runs[-1]

    def _attempt(self, plan: Plan) -> Verdict | None:
        outcome = self._settle(plan)
        verdict = evaluate_run(self.job, outcome)
        more = outcome.watcher.transitions or outcome.plan.entry or (verdict and verdict.table.studied)
        if (
            verdict
            and verdict.evidence.wants_more
            and not verdict.report.errors[1:]
            and more
            and self._has_time()
        ):
            longer = evaluate_run(self.job, self._run(replace(outcome.plan, budget=_LONGER * BUDGET)))
            verdict = longer if longer and longer.decided >= verdict.decided else verdict
        if verdict is None and outcome.result is not None and outcome.watcher.transitions:
            verdict = evaluate_final_table(self.job, self._run(replace(outcome.plan, truncates=False)))
        # Three values from step() may come in any order, so a misfit there is the audit's own.
        return (
            None if verdict and outcome.plan.convention.values == 3 and not verdict.report.rule else verdict
        )

    def _settle(self, plan: Plan) -> Run:
        """Run with the step convention and the sizes that the code turns out to need."""
        tried = [self._run(plan)]
        generic = any(not probe.is_named for probe in tried[0].stage.probes)
        sizes = [plan.size, _SMALLEST] if generic else [plan.size]
        alternatives = [
            replace(plan, convention=convention, size=size) for size in sizes for convention in CONVENTIONS
        ]
        for alternative in alternatives[1:]:
            latest = tried[-1]
            crashed = isinstance(latest.failure, Exception) and not isinstance(latest.failure, ImportError)
            crashed |= latest.failure is None and len(latest.watcher.transitions) <= 1  # and caught it itself
            if latest.learned or not crashed or not latest.stage.probes or not self._has_time():
                break
            too_big = any(isinstance(outcome.failure, LookupError | InputError) for outcome in tried)
            if alternative.size == plan.size or too_big:
                tried.append(self._run(alternative))
        best = max(tried, key=lambda outcome: (outcome.learned, len(outcome.watcher.transitions)))
        size = _size_of_table(best) if generic else None
        # Spare rows matter only if they start nonzero, since the code may take the last for terminal.
        spare = size and size[1] == best.plan.size[1] and best.learned and not _starts_nonzero(best)
        if size and not spare and size not in (best.plan.size, best.plan.size[::-1]) and self._has_time():
            resized = self._run(replace(best.plan, size=size))
            return resized if resized.learned else best
        return best

    def _check_habits(self, verdict: Verdict) -> None:
        reading, outcome, ties = verdict.evidence.reading, verdict.run, None
        if reading.method == "probe" and self._has_time():
            # The more it explores, the longer a bias in its greedy choices takes to show.
            budget = BUDGET * _LONGER if exploring_share(reading.choices[:BUDGET]) > 0.35 else BUDGET
            until = Until(verdict.table.context, studies=verdict.evidence.averages)
            tied = self._run(replace(outcome.plan, ties=True, budget=2 * budget, until=until))
            table = next((t for t in tied.watcher.tables if t.context == verdict.table.context), None)
            if table:
                transitions = tied.watcher.transitions
                learning = episodes_changed(map(UpdateLog, tied.watcher.tables), transitions)
                ties = read_probed(
                    UpdateLog(table, reading.log.default), transitions, reading.mapping, learning
                )
                first, last = table.writes[0].transitions, max(table.writes[-1].transitions, table.last_store)
                # An episode with no reward changes nothing, yet it is part of training.
                ties.choices = [replace(c, learning=True) for c in ties.choices if first <= c.number <= last]
        check_tie_bias(verdict.report, reading.choices + (ties.choices if ties else []))
        check_tie_expectation(verdict.report, verdict.evidence, ties)
        whole_run = outcome.plan.entry is None and outcome.failure is None
        check_evaluation(verdict.report, reading, whole_run, verdict.alone)

    def _add_caveats(self, verdict: Verdict) -> None:
        report, outcome = verdict.report, verdict.run
        if outcome.watcher.was_cut:
            report.notes.append("its loops were cut short once there was nothing more to see")
        if outcome.failure and (isinstance(outcome.failure, Exception) or not outcome.watcher.was_cut):
            report.notes.append(f"the code did not finish: {describe_failure(outcome.failure)}")
        for finding in [finding for finding in report.findings if finding.id in outcome.excuses]:
            report.findings.remove(finding)
            report.undecided[finding.id] = outcome.excuses[finding.id]
        crashed = (
            outcome.broke_training and isinstance(outcome.failure, Exception) and not verdict.table.studied
        )
        if crashed and report.rule and not report.errors:
            report.reason = f"it crashed while learning, though its first updates were those of {report.rule}"
            report.rule, report.passed = None, []
        unreached = [name for name in outcome.entries if rule_named(name) == report.expect]
        if (
            verdict.is_other
            and unreached
            and not self.job.name
            and not set(unreached) & set(verdict.table.context)
        ):
            verdict.report = report = self._failure(f"{report.entry} is {report.seen()}, but {unreached[0]}")
        if not verdict.decided and outcome.plan.entry:
            report.adapter = ADAPTER

    def _failure(self, subject: str = "") -> AuditReport:
        report = self.job.blank_report()
        failed = [outcome for outcome in self.runs if outcome.failure and not outcome.learned]
        # The script's own failure says the most; of its attempts, the one that got furthest.
        failed.sort(
            key=lambda outcome: (outcome.plan.entry != self.job.name, -len(outcome.watcher.transitions))
        )
        failure = failed[0].failure if failed else None
        if isinstance(failure, SyntaxError):
            raise InputError(f"{self.job.label}: {describe_failure(failure)}; mend that line first.")
        if failure:
            subject = subject or failed[0].plan.entry or "the script"
            report.reason = f"{subject} could not be audited: {describe_failure(failure)}"
        elif subject:
            report.reason = f"{subject} was not seen to learn"
        elif idle := [t for o in self.runs for t in o.watcher.watched if _is_idle(t)]:
            report.reason = f"{idle[0].name} was written to but never changed; is a reward ever reached?"
            return report
        elif any(outcome.watcher.transitions for outcome in self.runs):
            report.reason = "it took steps, but no table of action values was seen to change"
        else:
            report.reason = (
                "it changed no table of action values, and has no function or agent that could be driven"
            )
        if not isinstance(failure, ImportError):
            report.adapter = ADAPTER
        return report


def _size_of_table(outcome: Run) -> tuple[int, int] | None:
    """The states and actions that the code's table has room for, which may be written into it."""
    for table in sorted(outcome.watcher.watched, key=lambda table: (role(table.name) != "q", -table.changed)):
        rows = list(table.latest.values()) if isinstance(table.latest, dict) else table.latest
        if len(rows) and np.ndim(rows[0]) == 1:
            states = outcome.plan.size[0] if isinstance(table.latest, dict) else len(rows)
            return (
                (states, len(rows[0])) if states > 1 and (table.changed or role(table.name) == "q") else None
            )
    return None


def _starts_nonzero(outcome: Run) -> bool:
    return any(any(entries(table.initial).values()) for table in outcome.watcher.tables)


def _is_idle(table: Table) -> bool:
    return role(table.name) == "q" and not table.changed and sum(not w.changes for w in table.writes) > 50
