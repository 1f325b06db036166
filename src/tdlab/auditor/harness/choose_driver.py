"""Find a way to run the code, and run it until there is a verdict."""

import gc
import time
import warnings
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from tdlab.auditor.audit_report import ADAPTER, AuditReport
from tdlab.auditor.checks.second_look import take_second_look
from tdlab.auditor.checks.verdict import Verdict, verdict_on_run
from tdlab.auditor.harness.failures import blame, describe, why_no_verdict
from tdlab.auditor.harness.load_source import repaired
from tdlab.auditor.harness.probe_env import CONVENTIONS
from tdlab.auditor.harness.run_once import Run, RunPlan, run_once
from tdlab.auditor.isolation.job import Job
from tdlab.auditor.recording.attention import Attention
from tdlab.auditor.recording.observations import Site, Stalled
from tdlab.auditor.recording.q_snapshots import entries
from tdlab.auditor.variable_names import role_of, rule_named
from tdlab.errors import InputError

_LONGER = (2, 8)  # how much longer the further looks are
_MAX_ENTRIES = 5
_MAX_OPTIONS = 6
_SMALLEST = (4, 2)
_OTHER_STATES = ("MountainCar-v0", "CartPole-v1", "Blackjack-v1")  # for code that cannot take numbered ones


def examine(job: Job) -> AuditReport:
    """Audit the job's code in this process."""
    with ExitStack() as stack, warnings.catch_warnings(), np.errstate(all="ignore"):
        warnings.simplefilter("ignore")
        stack.callback(gc.set_threshold, *gc.get_threshold())
        gc.set_threshold(100_000)  # what is recorded stays, so frequent collections find nothing
        return _Examination(job).report().close()


class _Examination:
    def __init__(self, job: Job) -> None:
        self.job, self.deadline = job, time.monotonic() + job.time_limit
        self.runs: list[Run] = []
        self.stalled: dict[Site, Stalled] = {}
        self.bad_lines = [error for name, text in job.cells for error in repaired(text, name)[1]]

    def report(self) -> AuditReport:
        best = None
        for plan in self._plans():
            verdict = self._attempt(plan)
            if verdict and (best is None or verdict.rank() > best.rank()):
                best = verdict
            untried = self.runs[-1].stage.options > plan.option + 1
            settled = best and best.decided and not (untried and best.report.rule != self.job.expect)
            if (best and settled and not self._missed(best)) or not self._has_time():
                break
        if best is None:
            return self._failure()
        if missed := self._missed(best):
            seen = f"{best.report.entry} is {best.report.seen()}, but " if best.decided else ""
            return self._failure(seen + missed)
        if best.report.rule:
            take_second_look(self.job, best, partial(self._again, best.run))
        self._add_caveats(best)
        return best.report

    def _has_time(self) -> bool:
        return time.monotonic() < self.deadline

    def _missed(self, verdict: Verdict) -> str | None:
        """What is named after the expected rule and never ran, if the table seen may be just a baseline."""
        run, expect = verdict.run, self.job.expect
        if self.job.name or verdict.report.rule == expect or verdict.named == expect:
            return None
        interrupted = run.failure is not None and not run.broke_training
        candidates = run.entries if verdict.is_other else []
        if interrupted or any(map(_ran_out, self.runs)):
            candidates = run.names
        return next((name for name in candidates if name.isidentifier() and rule_named(name) == expect), None)

    def _plans(self) -> Iterator[RunPlan]:
        job = self.job
        if job.payload or job.name:
            yield from self._variants(RunPlan(job.name or job.label))
            if job.payload:
                return
        yield from self._variants(RunPlan())
        script = max((run for run in self.runs if not run.plan.entry), key=_progress)
        if job.name:
            if not set(job.name.split(".")) <= set(script.names):
                defined = ", ".join(script.entries) or "none"
                raise InputError(
                    f"{job.label}: there is no {job.name!r}; name one that may learn ({defined})."
                )
            return
        learned = script.learned and not script.failure
        unreached = [name for name in script.definitions if rule_named(name) == job.expect]
        entries = unreached + script.entries if _ran_out(script) else script.entries
        for entry in list(dict.fromkeys(entries))[:_MAX_ENTRIES]:
            if rule_named(entry) == job.expect or not (learned and self._has_q()):
                yield from self._variants(RunPlan(entry))

    def _has_q(self) -> bool:
        return any(role_of(t.name) == "q" and t.changed > 20 for run in self.runs for t in run.watcher.tables)

    def _variants(self, plan: RunPlan) -> Iterator[RunPlan]:
        """The plan, and then what its runs suggest."""
        before = len(self.runs)
        yield plan
        best = max(self.runs[before:], key=_progress)
        for option in range(1, min(best.stage.options, _MAX_OPTIONS)):
            yield replace(best.plan, option=option)
        if plan.entry and best.environments:
            yield replace(plan, own_env=best.environments[0])
        if isinstance(best.failure, Exception) and best.stage.probes and not best.learned:
            is_named = best.stage.probes[0].is_named
            if is_named and not plan.entry:
                yield replace(best.plan, is_real=True)
            elif plan.entry and not is_named:
                yield from (replace(plan, env_id=env_id) for env_id in _OTHER_STATES)
        best = max(self.runs[before:], key=_progress)
        if best.watcher.missed_stores and not (isinstance(best.failure, Exception) or _ran_out(best)):
            yield replace(best.plan, attention=Attention(flat=True))

    def _run(self, plan: RunPlan) -> Run:
        # A script that has shown nothing yet must leave time to call its functions.
        is_first = not plan.entry and not plan.attention.focus and not any(run.learned for run in self.runs)
        deadline = self.deadline - (0.4 * (self.deadline - time.monotonic()) if is_first else 0)
        self.runs.append(run_once(self.job, plan, deadline, self.stalled))
        return self.runs[-1]

    def _again(self, run: Run, **changes: Any) -> Run | None:
        attention = replace(run.plan.attention, **changes)
        return self._run(replace(run.plan, attention=attention)) if self._has_time() else None

    def _attempt(self, plan: RunPlan) -> Verdict | None:
        run = self._settle(plan)
        verdict = verdict_on_run(self.job, run)
        more = run.watcher.transitions or run.plan.entry or (verdict and verdict.table.studied)
        for times in _LONGER if more else ():
            budget = times * Attention.budget
            if verdict and verdict.wants_more and (again := self._again(run, budget=budget)):
                longer = verdict_on_run(self.job, again)
                verdict = longer if longer and longer.decided >= verdict.decided else verdict
        # Three values from step() may come in any order, so a misfit there is the audit's own.
        may_be_misordered = run.plan.convention.values == 3 and run.watcher.transitions
        if verdict and may_be_misordered and not (verdict.report.rule or verdict.report.other):
            return None
        return verdict

    def _settle(self, plan: RunPlan) -> Run:
        """Run with the step convention and the sizes that the code turns out to need."""
        tried = [self._run(plan)]
        generic = any(not probe.is_named for probe in tried[0].stage.probes)
        sizes = [plan.size, _SMALLEST] if generic else [plan.size]
        alternatives = [replace(plan, convention=way, size=size) for size in sizes for way in CONVENTIONS]
        for alternative in alternatives[1:] if plan.convention == CONVENTIONS[0] else ():
            latest = tried[-1]
            crashed = isinstance(latest.failure, Exception) and not isinstance(latest.failure, ImportError)
            crashed |= latest.failure is None and len(latest.watcher.transitions) <= 1  # and caught it itself
            if latest.learned or not crashed or not latest.stage.probes or not self._has_time():
                break
            too_big = any(isinstance(run.failure, LookupError | InputError) for run in tried)
            if alternative.size == plan.size or too_big:
                tried.append(self._run(alternative))
        best = max(tried, key=_progress)
        size = _size_of_table(best) if generic else None
        # Spare rows matter only if they start nonzero, since the code may take the last for terminal.
        spare = size and size[1] == best.plan.size[1] and best.learned and not _starts_nonzero(best)
        if size and not spare and size not in (best.plan.size, best.plan.size[::-1]) and self._has_time():
            resized = self._run(replace(best.plan, size=size))
            return resized if resized.learned else best
        return best

    def _add_caveats(self, verdict: Verdict) -> None:
        report, run, stage = verdict.report, verdict.run, verdict.run.stage
        for lead, values in (("it was given", stage.chosen), ("the audit made up", stage.invented)):
            shown = [
                f"{name} = {x!r}" if isinstance(x, int | float | str) else name for name, x in values.items()
            ]
            report.notes += [f"{lead} {', '.join(shown)}"] if shown else []
        report.notes += [
            f"nothing that ran takes {name}" for name in self.job.arguments.keys() - stage.chosen
        ]
        if run.watcher.pace.was_cut:
            report.notes.append("its loops were cut short once there was nothing more to see")
        passed_over = {describe(error): None for error in (*self.bad_lines[:1], *stage.skipped)}
        report.notes += [f"a line was passed over: {text}" for text in list(passed_over)[:3]]
        # What follows a loop that the audit cut may fail for that very reason.
        failure = None if run.failed_after_cut else run.failure
        if failure and describe(failure) not in passed_over:
            report.notes.append(f"the code did not finish: {describe(failure)}")
        report.ran_whole = not (failure or passed_over)
        crashed = run.broke_training and not verdict.table.studied
        if isinstance(failure, Exception) and crashed and not report.errors:
            if not run.plan.entry and run.stage.probes and self._has_time():
                self._run(replace(run.plan, is_real=True, attention=Attention(patient=True)))
            seen = f", though its first updates were those of {report.rule}" if report.rule else ""
            report.without_verdict(blame(failure, run, self.runs), f"it crashed while learning{seen}")
        if not verdict.decided and report.cause == "audit" and verdict.evidence.traced and not report.other:
            report.adapter = ADAPTER

    def _failure(self, subject: str = "") -> AuditReport:
        cause, reason = why_no_verdict(self.runs, self.job.name, subject)
        if self.bad_lines and not subject and (cause == "code" or "not valid Python" in reason):
            raise InputError(f"{self.job.label}: {describe(self.bad_lines[0])}; mend that line first.")
        report = self.job.blank_report().without_verdict(cause, reason)
        unhelpable = ("time limit", "itself failed", "function approximation", " s, and no table")
        if cause == "audit" and not any(words in reason for words in unhelpable):
            report.adapter = ADAPTER
        return report


def _ran_out(run: Run) -> bool:
    return run.failure is not None and "time limit" in describe(run.failure)


def _progress(run: Run) -> tuple[bool, int]:
    return run.learned, len(run.watcher.transitions)


def _size_of_table(run: Run) -> tuple[int, int] | None:
    """The states and actions that the code's table has room for, which may be written into it."""
    for table in sorted(run.watcher.watched, key=lambda table: (role_of(table.name) != "q", -table.changed)):
        rows = list(table.latest.values()) if isinstance(table.latest, dict) else table.latest
        if rows is not None and len(rows) and np.ndim(rows[0]) == 1:
            states = run.plan.size[0] if isinstance(table.latest, dict) else len(rows)
            fits = states > 1 and (table.changed or role_of(table.name) == "q")
            return (states, len(rows[0])) if fits else None
    return None


def _starts_nonzero(run: Run) -> bool:
    return any(any(entries(table.initial).values()) for table in run.watcher.tables)
