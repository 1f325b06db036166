"""Whether any rule explains the updates, and whether it is the one expected."""

import math
from itertools import pairwise

import numpy as np

from tdlab.auditor.audit_report import RULES, TARGETS
from tdlab.auditor.checks.context import Case, add_finding, add_wrong_target
from tdlab.auditor.inference.detect_traces import first_untaken_change
from tdlab.auditor.inference.fit_parameters import declared
from tdlab.auditor.inference.observed_update import moves_its_row, show
from tdlab.auditor.variable_names import role_of


def check_explained(case: Case) -> bool:
    """Report updates that fit no rule at all, and say whether there is anything more to check."""
    evidence, report, check = case.evidence, case.report, "unexplained-update"
    changing = [step for step in evidence.steps if step.new != step.old]
    # Without a probe, only a table and a reward that are named as such can be blamed.
    role = role_of(evidence.reading.log.table.name)
    certain = (role == "q" and bool(declared(changing, "reward"))) if evidence.traced else role != "weights"
    # With no α declared, a misfit may be a schedule that the audit could not follow.
    blamed = certain and bool(declared(changing, "alpha") or not (evidence.traced or evidence.traces))
    blamed &= not (evidence.traces and evidence.traces.decay is None and evidence.traced)
    if len(changing) < 20 and evidence.rule is None:
        report.without_verdict(
            "audit", f"only {len(changing)} updates changed the table; let it run for longer"
        )
    elif (step := first_untaken_change(evidence.steps)) and (certain or moves_its_row(step)):
        observed = f"{len(step.others) + 1} entries changed"
        add_finding(
            report, check, "updates change pairs that were never taken", step, "Q(S, A) changes", observed
        )
    elif evidence.reading.is_stuck:
        step = next(step for step in changing if not step.first)
        expected = "the row of the state that it is in"
        observed = f"row {show(step.row)}, all episode long"
        message, remedy = "the state is never advanced", "End each step with state = next_state."
        add_finding(report, check, message, step, expected, observed, remedy=remedy)
    elif evidence.fit and not evidence.breaks_down:
        return True
    elif not blamed:
        report.without_verdict(
            "audit", "none of its variables, as α, γ and R, explain the changes to its table"
        )
    elif evidence.fit:
        target = next((t for t in evidence.unexplained if not t.within_row), evidence.unexplained[0])
        settings = f"α = {evidence.fit.alpha.read(target.step):.4g} and γ = {evidence.fit.gamma:.4g}"
        right = case.right(target.step, report.expect)
        add_wrong_target(report, evidence.fit, check, f"no known rule fits, with {settings}", target, right)
    else:
        step = next((step for step in changing if any(step.next_values.values())), changing[0])
        expected, observed = "Q(S, A) + α·(R + γ·B − Q(S, A))", f"Q(S, A) became {step.new:.6g}"
        add_finding(report, check, "no α and γ make the updates fit a known rule", step, expected, observed)
    return False


def check_strays(case: Case) -> None:
    """Updates that do not answer the step just taken, beside those that do."""
    reading, report = case.evidence.reading, case.report
    if len(reading.stale) >= 5:
        message = "a step is thrown away, so the next update has a stale state"
        expected, observed = "the row of the state that the action was taken in", "that of the state before"
        remedy = "Keep the state that each call of step() returns."
        add_finding(report, "stale-state", message, reading.stale[0], expected, observed, remedy=remedy)
    # Where an action is made of several steps, there are strays too, but no more updates than steps.
    strays, steps = reading.strays, reading.steps
    taken = steps[-1].transitions - steps[0].transitions if steps else 0
    if len(strays) > max(10, 0.2 * len(steps)) and len(strays) + len(steps) > 0.95 * taken:
        message = "some updates answer no step just taken, as in planning or replay"
        expected, observed = "one update for each step", f"a further one made Q(S, A) {strays[0].new:.6g}"
        add_finding(report, "unexplained-update", message, strays[0], expected, observed)
    if case.overwrites:
        (update, reward), message = case.overwrites[0], "a first visit stores the bare reward"
        where = f"the first visit to {show(next(iter(update.created)))}, with R = {reward:.6g}"
        expected, observed = "Q(S, A) + α·(R + γ·B − Q(S, A)), from 0", f"Q(S, A) became {reward:.6g}"
        remedy = "Give a new entry its starting value, then update it like any other."
        site = update.write.site
        add_finding(report, "unexplained-update", message, where, expected, observed, "error", remedy, site)


def check_rule(case: Case) -> None:
    evidence, report = case.evidence, case.report
    rule, expect = evidence.rule or "", report.expect
    if rule == expect:
        report.passed += ["greedy-target", "wrong-rule"] if rule == "sarsa" else ["wrong-rule"]
    else:
        rights = ((t, case.right(t.step, expect)) for t in evidence.inner if evidence.explains(t))
        differing = ((t, r) for t, r in rights if abs(t.value - r[1]) > 2 * case.fit.bootstrap(t.step)[1])
        target, right = next(differing, (evidence.inner[0], case.right(evidence.inner[0].step, expect)))
        check = "greedy-target" if (rule, expect) == ("q-learning", "sarsa") else "wrong-rule"
        message = f"the target is that of {RULES[rule]}, not {RULES[expect]}"
        add_wrong_target(report, case.fit, check, message, target, right, TARGETS[rule])
    if rule != "sarsa":
        return
    if len(redrawn := evidence.not_executed) > evidence.slack:
        target = redrawn[0]
        values = target.step.next_values
        used = f"Q(S′, {min(values, key=lambda action: abs(values[action] - target.value))!r})"
        message = "the action in the target is not the one executed next"
        add_wrong_target(
            report, case.fit, "redrawn-action", message, target, case.right(target.step, rule), used
        )
    elif redrawn or len(evidence.not_greedy) < 5:
        report.undecided["redrawn-action"] = "too few exploring actions were seen to tell"
    else:
        report.passed.append("redrawn-action")


def check_expectation(case: Case) -> None:
    """An expectation under the policy followed is, on average, the value of the action executed."""
    if not case.evidence.averages:
        return
    following = dict(pairwise(case.evidence.steps))
    targets = [
        t
        for t in case.evidence.inner
        if not t.tied and t.step in following and following[t.step].values == t.step.next_values
    ]
    # On a scale from the row's worst to its best, each gap is at most 1, which bounds their sum.
    gaps = [
        (t.step.next_values[t.step.next_action] - t.value) / np.ptp(list(t.step.next_values.values()))
        for t in targets
        if t.step.next_action in t.step.next_values and len(t.step.next_values) > 1
    ]
    if abs(sum(gaps)) > 2.8 * math.sqrt(len(gaps)):
        message = "the expectation is not under the policy that chooses the actions"
        observed = (
            f"over {len(gaps):,} updates it is {'below' if sum(gaps) > 0 else 'above'} it, far past chance"
        )
        expected = "on average, the target equals the value of the action executed"
        remedy = "Weight Q(S′, ·) by the same probabilities that the next action is drawn with."
        add_finding(
            case.report, "unexplained-update", message, targets[0].step, expected, observed, remedy=remedy
        )
