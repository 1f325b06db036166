"""Name the rule, and run every check on the updates."""

from dataclasses import dataclass

import numpy as np

from tdlab.auditor.checks.action_choice import check_chosen_row, check_exploration
from tdlab.auditor.checks.context import Case, rounded
from tdlab.auditor.checks.hyperparameters import check_discount, check_step_size, check_traces
from tdlab.auditor.checks.rule import check_expectation, check_explained, check_rule, check_strays
from tdlab.auditor.checks.termination import check_last_update, check_termination, check_truncation
from tdlab.auditor.inference.fit_parameters import PROBE_REWARD


@dataclass(frozen=True)
class ProbeFacts:
    """What the probe of a run knew, and could tell the code."""

    knows_terminals: bool  # it ended episodes on the real environment's terminal states
    tells_truncation: bool
    is_continuous: bool  # the code may read an ending off the observation, which a probe does not match


def check_updates(case: Case, probe: ProbeFacts) -> None:
    """Write into the report all that the updates themselves show."""
    evidence, report = case.evidence, case.report
    explained = check_explained(case)
    check_strays(case)
    if not explained or (fit := evidence.fit) is None:
        return
    check_exploration(case)
    if evidence.rule is None:
        reason = (
            "no update told the rules apart: the next action was always greedy, or its row still flat; "
            "let it explore more, or for longer"
            if evidence.inner
            else "no update could be matched with the step after it"
        )
        report.without_verdict("code" if report.findings else "audit", reason)
        return
    alphas = fit.alpha.column(case.steps)
    report.rule, report.gamma = evidence.rule, rounded(fit.gamma)
    report.alpha, report.alpha_varies = rounded(alphas[0]), bool(np.ptp(alphas) > 1e-3 * alphas[0])
    if fit.reward is not PROBE_REWARD and not evidence.traced:
        report.notes.append(
            f"it learns from its own `{fit.reward.name.strip('<>')}`, not the reward as given"
        )
    check_rule(case)
    check_chosen_row(case)
    check_termination(case, probe.knows_terminals)
    check_truncation(case, probe.tells_truncation)
    check_traces(case)
    check_step_size(case)
    check_discount(case)
    check_last_update(case, probe.is_continuous)
    check_expectation(case)
    if not any(finding.id == "unexplained-update" for finding in report.findings):
        if odd := evidence.unexplained or evidence.reading.strays:
            report.undecided["unexplained-update"] = f"{len(odd)} of {report.updates:,} updates fit no rule"
        elif "unexplained-update" not in report.undecided:
            report.passed.append("unexplained-update")
