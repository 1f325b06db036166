"""The checks on how actions are chosen: ties, and evaluation after training."""

import math
from collections.abc import Callable, Hashable
from itertools import groupby
from typing import Literal

import numpy as np

from tdlab.auditor.audit_report import TARGETS, AuditReport
from tdlab.auditor.checks.context import Case, add_finding, add_wrong_target
from tdlab.auditor.inference.detect_traces import fit_traces
from tdlab.auditor.inference.fit_parameters import variable
from tdlab.auditor.inference.identify_rule import Evidence, explain_all
from tdlab.auditor.inference.observed_update import Choice, Reading, Step, best_actions, show, show_values
from tdlab.auditor.recording.observations import Table
from tdlab.auditor.variable_names import mentions

_PROOF = 17.0  # a fair choice gets this surprising with a probability under e⁻¹⁷, by Chernoff's bound
_STILL_EXPLORING = 0.01
_FAVOURITES: dict[str, Callable[[list[Hashable]], Hashable]] = {
    "the first": lambda best: best[0],
    "the last": lambda best: best[-1],
    "the first by name": lambda best: min(best, key=str),
    "the last by name": lambda best: max(best, key=str),
}


def _describe(choice: Choice) -> str:
    row = show_values(choice.values)
    return f"step {choice.number:,}: S = {show(choice.row)}, Q(S, ·) = {row}, A = {show((choice.action,))}"


def _epsilons(step: Step) -> list[str]:
    floats = (name for name, value in step.variables.items() if isinstance(value, float) or value in (0, 1))
    return [name for name in floats if mentions(name[:40], "epsilon") and "greedy" not in name]


def exploring_share(choices: list[Choice]) -> float:
    """The share of actions that were not greedy, where some action was not."""
    informative = [
        choice.action not in best for choice in choices if len(best := choice.best) < len(choice.values)
    ]
    return sum(informative) / len(informative) if informative else 0.0


def _surprise(hits: int, trials: int, probability: float) -> float:
    """−log of a bound on the probability of so many hits."""
    share = hits / trials
    if share <= probability:
        return 0.0
    misses = (trials - hits) * math.log((1 - share) / (1 - probability)) if hits < trials else 0.0
    return hits * math.log(share / probability) + misses


def check_exploration(case: Case) -> None:
    check, steps = "no-exploration", case.evidence.steps
    choices = [c for c in case.evidence.reading.choices if c.learning and len(c.best) < len(c.values)]
    if case.evidence.rule or exploring_share(choices):
        case.report.passed.append(check)
    elif len(choices) > 200:
        # A small ε may not have shown yet, and optimistic values explore without one.
        epsilons = (variable(name).read(steps[-1]) for name in _epsilons(steps[-1]))
        meant = any(0 < epsilon < 0.01 for epsilon in epsilons) or any(steps[0].values.values())
        expected, observed = "some actions that are not the best", f"{len(choices):,} greedy actions in a row"
        message = "it never explores, so SARSA and Q-learning cannot be told apart"
        severity: Literal["error", "warning"] = "warning" if meant else "error"
        add_finding(case.report, check, message, _describe(choices[0]), expected, observed, severity)


def check_chosen_row(case: Case) -> None:
    """The next action must come from the next state's row."""
    if case.evidence.traced or any(finding.id == "stale-state" for finding in case.report.findings):
        return
    steps = [
        step for step in case.steps if not step.ending and step.next_values and step.next_row != step.row
    ]
    greedy = [
        (step.next_action in best_actions(step.values), step.next_action in best_actions(step.next_values))
        for step in steps
    ]
    old, new, both = (greedy.count(kind) for kind in ((True, False), (False, True), (True, True)))
    if old and _surprise(old, old + new, 0.5) > _PROOF and both > 0.1 * old and old + both > len(steps) / 2:
        step = steps[greedy.index((True, False))]
        message = "the next action is chosen from the row of S, not of S′"
        expected = "mostly the best action in S′"
        observed = f"{old:,} times the best in S, {new:,} times in S′"
        add_finding(case.report, "stale-state", message, str(step), expected, observed)
    else:
        case.report.passed.append("stale-state")


def check_tie_bias(report: AuditReport, choices: list[Choice]) -> None:
    """Among tied best actions, each should be taken equally often."""
    learning = [choice for choice in choices if choice.learning]
    ties = [(choice, best) for choice in learning if len(best := choice.best) > 1 and choice.action in best]
    probability = sum(1 / len(best) for _, best in ties) / max(1, len(ties))
    hits = {
        name: [choice for choice, best in ties if choice.action == pick(best)]
        for name, pick in _FAVOURITES.items()
    }
    name, taken = max(hits.items(), key=lambda item: len(item[1]))
    surprise = _surprise(len(taken), len(ties), probability) if ties else 0.0
    if surprise > _PROOF:
        expected = f"{name} of the tied actions about {probability * len(ties):,.0f} times in {len(ties):,}"
        message = "ties between the best actions go one way"
        add_finding(
            report, "tie-bias", message, _describe(taken[0]), expected, f"{len(taken):,} times", "warning"
        )
        return
    # Had ties been broken one way, the greedy part of the policy would have shown it.
    greedy = max(0.0, 1 - 2 * exploring_share(learning))
    biased = round(len(ties) * (greedy + (1 - greedy) * probability))
    if ties and surprise < 6 and _surprise(biased, len(ties), probability) > 2 * _PROOF:
        report.passed.append("tie-bias")
    elif len(learning) > 200 and not any(len(choice.best) > 1 for choice in learning):
        report.passed.append("tie-bias")  # as with random starting values
    else:
        report.undecided["tie-bias"] = "too few greedy choices met a tie"


def check_tie_expectation(report: AuditReport, evidence: Evidence, ties: Reading | None) -> None:
    """Probabilities that are wrong on a tie change the expectation only where the tied value is not zero."""
    check, fit = "tie-expectation", evidence.fit
    if fit is None or not evidence.averages:
        return
    targets = list(evidence.inner)
    if ties and not fit.alpha.name.startswith("by "):  # a fitted schedule belongs to its own run
        fit_traces(ties.steps, fit.precision)
        targets += [t for t in explain_all(ties.steps, fit) if not t.step.ending and t.step.next_values]
    tied = [t for t in targets if t.tied and t.step.sure and max(t.step.next_values.values()) != 0]
    slack = evidence.slack if evidence.unexplained else 0  # odd updates away from ties would excuse a few
    if len(wrong := [target for target in tied if not evidence.explains(target)]) > 1 + slack:
        step = wrong[0].step
        right = fit.policy.expectations(step)[0] if fit.policy else max(step.next_values.values())
        message = "where the best actions tie, the probabilities in the expectation are wrong"
        add_wrong_target(report, fit, check, message, wrong[0], (TARGETS["expected-sarsa"], right))
    elif len(tied) > 2 + evidence.slack and not wrong:
        report.passed.append(check)
    else:
        report.undecided[check] = "too few updates met a tie away from zero"


def _explores_at_end(reading: Reading, table: Table, training: list[Choice]) -> bool | None:
    """None where the audit's shorter episodes, or its cutting the run short, may have kept ε from falling."""
    steps = reading.steps
    last = table.last_variables or steps[-1].variables
    epsilons = {name: variable(name).column(steps) for name in _epsilons(steps[-1])}
    falling = {
        name: column
        for name, column in epsilons.items()
        if column[-1] < column[0] or last.get(name, 1) < column[-1]
    }
    if not falling:
        recent = training if epsilons else training[-max(100, len(training) // 10) :]
        return exploring_share(recent) > _STILL_EXPLORING / 2 if epsilons or not table.cut_short else None
    if min(last.get(name, 1) for name in falling) < _STILL_EXPLORING:
        return False
    inner = np.array([not step.first for step in steps[1:]])
    by_step = any((np.diff(column)[inner] != 0).mean() > 0.5 for column in falling.values())
    return None if by_step or table.cut_short else True


def check_evaluation(
    report: AuditReport,
    reading: Reading,
    table: Table,
    later: list[Choice] | None,
    whole_run: bool,
    alone: bool,
) -> None:
    """`later` is the play after training, and `alone` says that there is no other table that it may use."""
    check = "greedy-evaluation"
    if later is None:
        report.undecided[check] = "what it does after training could not be followed"
        return
    training = [choice for choice in reading.choices if choice.learning]
    greedy = [choice.action in choice.best for choice in later]
    streak = max((len(list(same)) for is_greedy, same in groupby(greedy) if is_greedy), default=0)
    explores, share = _explores_at_end(reading, table, training), exploring_share(training[-500:])
    if not later and not whole_run:
        report.undecided[check] = "no evaluation was run"
    elif not later or explores is False or (alone and not all(greedy)):
        report.passed.append(check)
    elif explores is None:
        report.undecided[check] = "the audit shortened training, so where ε ends is unknown"
    elif (1 - max(share, _STILL_EXPLORING)) ** streak > 0.05:
        report.undecided[check] = "the evaluation was too short to tell whether it explores"
    else:
        message = "training ends still exploring, but only greedy play is evaluated"
        expected = f"some play that explores, as {share:.0%} of the last actions in training did"
        observed = f"{streak:,} greedy actions in a row, with no learning"
        add_finding(report, check, message, _describe(later[0]), expected, observed, "warning")
