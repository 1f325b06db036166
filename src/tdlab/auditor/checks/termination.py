"""What the update does when an episode terminates or is cut short."""

import math

from tdlab.auditor.checks.context import Case, add_finding, add_wrong_target
from tdlab.auditor.inference.identify_rule import Target
from tdlab.auditor.recording.disturbance import LIFT


def _endings(case: Case, ending: str) -> tuple[list[Target], list[Target]]:
    """The updates at such an ending that surely kept the future value, and those that surely zeroed it."""
    targets = [target for target in case.evidence.targets if target.step.ending == ending]
    kept = [t for t in targets if not t.zero and (t.entry or (case.evidence.averages and t.within_row))]
    return kept, [t for t in targets if t.zero and t.step.next_values and all(t.step.next_values.values())]


def check_termination(case: Case, knows_terminals: bool) -> None:
    check, evidence = "terminal-bootstrap", case.evidence
    kept, zeroed = _endings(case, "terminated")
    left = {step.row for step in evidence.steps}
    final = [target for target in kept if evidence.traced or target.step.next_row not in left]
    if any(target.step.next_row not in left for target in zeroed) and not final:
        kept = []  # it knows its terminal states, and needs no flag
    if evidence.steps[0].is_lifted and not any(target.zero for target in evidence.inner):
        # No entry is 0, so a B of 0 shows a mask.
        zeroed = [target for target in evidence.targets if target.step.ending and target.zero]
    if not kept:
        if len(zeroed) >= 2:
            case.report.passed.append(check)
        else:
            case.report.undecided[check] = "no ending met a filled row"
        return
    # A probe cannot always know the real terminal states. Rows that the author zeroed are taken for them.
    untouched = next(step.values for step in evidence.steps)
    nonzero = any(untouched.values()) and not evidence.reading.zeroes_rows and not case.overwrites
    final = [t for t in final if not (t.step.is_lifted and math.isclose(t.value, LIFT, rel_tol=1e-3))]
    is_harmful = bool(final) if knows_terminals or evidence.traced else nonzero
    if is_harmful:
        message = "the future value is not zeroed when an episode terminates, and terminal rows start nonzero"
        add_wrong_target(case.report, case.fit, check, message, (final or kept)[0], ("B", 0))
    else:
        message = (
            "the future value is not zeroed when an episode terminates; it relies on terminal rows staying 0"
        )
        add_wrong_target(case.report, case.fit, check, message, kept[0], ("B", 0), severity="warning")


def check_truncation(case: Case, tells_truncation: bool) -> None:
    check = "truncation-as-terminal"
    kept, zeroed = _endings(case, "truncated")
    if zeroed and tells_truncation:
        right = case.right(zeroed[0].step, case.evidence.rule or "")
        message = "a time limit zeroes the future value, as if the task had ended"
        add_wrong_target(case.report, case.fit, check, message, zeroed[0], right, severity="warning")
    elif kept and not zeroed:
        case.report.passed.append(check)
    elif case.evidence.traced:
        case.report.undecided[check] = "no episode was seen to meet a time limit"
    elif not tells_truncation:
        case.report.undecided[check] = "the code takes one flag for both kinds of ending"
    else:
        case.report.undecided[check] = "no update at a time limit met a filled row"


def check_last_update(case: Case, is_continuous: bool) -> None:
    """An episode's last reward must be learned like any other."""
    evidence, check = case.evidence, "unexplained-update"
    ends = [t for t in evidence.targets if t.step.ending == "terminated" and t.step.sure]
    odd = [t for t in ends if t.step.next_values and not (t.zero or t.within_row or t.expectation)]
    # The code may put a reward of its own on the ending.
    odd = [t for t in odd if not _uses_literal(case, t)]
    skipped = evidence.reading.skipped
    never = len(skipped) >= 5 and len(ends) < 0.1 * len(skipped)
    if evidence.traced and any(
        t.step.ending == "terminated" or (t.step.ending and t.zero and not t.entry) for t in evidence.targets
    ):
        return
    frozen = [step for step in evidence.steps if step.ending == "terminated" and step.reward and not ends]
    if not evidence.traced and len(frozen) >= 5 and all(step.new == step.old for step in frozen):
        skipped, never, is_continuous = [str(frozen[0])], True, False
    if is_continuous and (never or odd):
        case.report.undecided[check] = (
            "the last step of the probe's episodes was not learned from in the usual way"
        )
    elif never:
        message = "the last step of an episode is never learned from"
        remedy = "Update first, then leave the loop."
        add_finding(
            case.report, check, message, skipped[0], "Q(S, A) moves towards R", "no update", remedy=remedy
        )
    elif evidence.traced:
        case.report.undecided[check] = "no update was seen to learn from an episode's last step"
    elif len(odd) > max(2, len(ends) / 4):
        add_wrong_target(
            case.report, case.fit, check, "the update at an ending fits no rule", odd[0], ("B", 0)
        )


def _uses_literal(case: Case, target: Target) -> bool:
    reward = case.fit.reward.read(target.step) + case.fit.gamma * target.value
    return math.isclose(reward, round(reward, 2), abs_tol=case.fit.bootstrap(target.step)[1])
