"""Run the code again, for the faults that an ordinary run hides: on ties, at endings and in evaluation."""

from collections.abc import Callable
from dataclasses import replace

from tdlab.auditor.checks.action_choice import (
    check_evaluation,
    check_tie_bias,
    check_tie_expectation,
    exploring_share,
)
from tdlab.auditor.checks.verdict import Verdict, verdict_on_table
from tdlab.auditor.harness.run_once import Run
from tdlab.auditor.inference.from_play import read_plays
from tdlab.auditor.inference.from_probe import episodes_changed, read_probed
from tdlab.auditor.inference.from_writes import read_traced
from tdlab.auditor.inference.identify_rule import Evidence
from tdlab.auditor.inference.observed_update import Choice, Reading
from tdlab.auditor.inference.update_log import UpdateLog
from tdlab.auditor.isolation.job import Job
from tdlab.auditor.recording.disturbance import LIFT, can_disturb
from tdlab.auditor.recording.observations import Table

Again = Callable[..., Run | None]
"""Repeats the run with the given changes to its `Attention`, if there is time."""

_TIES = 300
_FOUND_BY_DISTURBING = ("terminal-bootstrap", "truncation-as-terminal")


def take_second_look(job: Job, verdict: Verdict, again: Again) -> None:
    report, reading, table = verdict.report, verdict.evidence.reading, verdict.table
    # The more it explores, the longer a bias in its greedy choices takes to show.
    share = exploring_share(reading.choices[:_TIES])
    steps = _TIES * (16 if share > 0.35 else 2 if share > 0.17 else 1)
    budget, ties, plays = min(steps, 8 * _TIES), None, []
    if reading.method == "probe" and not table.is_flat:
        tied = again(focus=table.context, budget=budget, ties=steps, studies=verdict.evidence.averages)
        ties = _read_again(reading, tied)
    elif can_disturb(table):
        disturbed = again(focus=table.context, budget=budget, ties=budget, studies=False)
        if disturbed:
            ties, plays = _use_disturbed(job, verdict, disturbed), [disturbed]
    check_tie_bias(report, reading.choices + (ties.choices if ties else []))
    check_tie_expectation(report, verdict.evidence, ties)
    _check_evaluation(verdict, again, plays, ties)


def _focus_of(run: Run | None) -> Table | None:
    tables = run.watcher.tables if run else []
    return next((t for t in tables if run and t.context == run.plan.attention.focus), None)


def _read_again(reading: Reading, run: Run | None) -> Reading | None:
    """The same table in another run on a probe."""
    if not run or not (table := _focus_of(run)):
        return None
    transitions = run.watcher.transitions
    learning = episodes_changed(run.watcher.tables, transitions)
    again = read_probed(UpdateLog(table, reading.log.default), transitions, reading.mapping, learning)
    if run.plan.attention.ties:
        first, last = table.writes[0].transitions, max(table.writes[-1].transitions, table.last_store)
        # An episode with no reward changes nothing, yet it is part of training.
        again.choices = [replace(c, learning=True) for c in again.choices if first <= c.number <= last]
    return again


def _use_disturbed(job: Job, verdict: Verdict, run: Run) -> Reading | None:
    """Settle what was undecided from the updates of a disturbed table, and give all that was seen of it."""
    if not (table := _focus_of(run)):
        return None
    reading, report = read_traced(UpdateLog(table, LIFT)), verdict.report
    lifted = [replace(step, is_lifted=True) for step in reading.steps[1:] if not step.is_held]
    second = verdict_on_table(job, run, Evidence(replace(reading, steps=lifted)), report.rule).report
    for finding in second.findings:
        if finding.id in report.undecided and finding.id in _FOUND_BY_DISTURBING:
            where = f"with the table's zeros set to {LIFT}, {finding.transition}"
            report.findings.append(replace(finding, transition=where))
    for check in report.undecided.keys() & second.passed:
        report.passed.append(check)
        del report.undecided[check]
    return reading


def _check_evaluation(verdict: Verdict, again: Again, runs: list[Run], disturbed: Reading | None) -> None:
    """A first look cuts training short. Greedy play is blamed only after a run that waits for its end."""
    run, reading, table = verdict.run, verdict.evidence.reading, verdict.table
    seen = reading.steps + (disturbed.steps if disturbed else [])

    def play_after_training() -> list[Choice] | None:
        if reading.method == "probe":
            training = next((choice.number for choice in reading.choices if choice.learning), None)
            return [c for c in reading.choices if not c.learning and training and c.number > training]
        return read_plays([run.watcher.plays for run in runs], seen, reading, verdict.alone) if runs else None

    later = play_after_training()
    explores = later and verdict.alone and not all(choice.action in choice.best for choice in later)
    hasty = run.failed_after_cut or any(run.failure for run in runs)
    if (hasty or (later and (run.watcher.pace.was_cut or runs) and not explores)) and not table.is_flat:
        patient = again(focus=table.context, patient=True)
        if patient and (whole := _focus_of(patient)):
            run.failure, run.failed_after_cut = patient.failure, patient.failed_after_cut
            run, runs, table = patient, [*runs, patient], whole
            reading = (_read_again(reading, patient) if reading.mapping else None) or reading
            later = play_after_training()
    whole_run = not run.plan.entry and not run.failure
    check_evaluation(verdict.report, reading, table, later, whole_run, verdict.alone)
