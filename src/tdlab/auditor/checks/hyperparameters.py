"""Whether α, γ and the traces are what the code declares."""

import math

import numpy as np

from tdlab.auditor.audit_report import REMEDIES
from tdlab.auditor.checks.context import Case, add_finding, rounded
from tdlab.auditor.inference.detect_traces import trace_decay
from tdlab.auditor.inference.fit_parameters import Source, constant, variable
from tdlab.auditor.inference.observed_update import Step, show
from tdlab.auditor.variable_names import mentions


def _same(
    first: Source, second: Source, steps: list[Step], factor: float = 1.0, within: float = 2e-3
) -> bool:
    a, b = first.column(steps), factor * second.column(steps)
    known = np.isfinite(a) & np.isfinite(b)
    return bool(known.any() and np.isclose(a[known], b[known], rtol=within, atol=0).mean() > 0.9)


def check_traces(case: Case) -> None:
    report, traces, check = case.report, case.evidence.traces, "traces-kept"
    lams = case.declared("lam")
    if traces is None:
        if decay := trace_decay(case.beside):
            _report_unused_traces(case, decay)
        elif lams and 0 < lams[0].read(case.steps[0]) <= 1:
            report.undecided[check] = f"λ is {lams[0].read(case.steps[0]):g}, but no update used traces"
        return
    report.trace = traces.kind
    starts = [step for step in case.evidence.steps[1:] if step.first and step.new != step.old]
    if len(kept := [step for step in starts if step.others]) > case.evidence.slack:
        (row, action), (old, new) = max(kept[0].others.items(), key=lambda item: abs(item[1][1] - item[1][0]))
        observed = f"Q({show(row)}, {action!r}), from the episode before, went from {old:.6g} to {new:.6g}"
        expected = "the first update of an episode changes Q(S, A) alone"
        add_finding(report, check, "traces survive the end of an episode", kept[0], expected, observed)
    elif len(starts) > case.evidence.slack + 2 and not kept:
        report.passed.append(check)
    else:
        report.undecided[check] = "too few episodes began while it was watched"
    if traces.decay is None:
        report.undecided["unexplained-update"] = "the traces are neither replacing nor accumulating"
        return
    report.lam = rounded(traces.decay / case.fit.gamma)
    # What is called a decay may be the whole factor γλ.
    factors = [
        (lam, factor) for lam in lams for factor in (case.fit.gamma, 1.0 if "decay" in lam.name else 0)
    ]
    if lams and not any(_same(constant(traces.decay), lam, case.steps, factor) for lam, factor in factors):
        step = next(step for step in case.steps if step.others)
        expected = f"γλ = {case.fit.gamma * lams[0].read(step):.4g} at each step"
        observed = f"{traces.decay:.4g} at each step"
        message = "the traces do not decay by γλ"
        remedy = "After each update, multiply every trace by γλ."
        add_finding(report, "unexplained-update", message, step, expected, observed, remedy=remedy)


def _report_unused_traces(case: Case, decay: float) -> None:
    step, name = case.steps[-1], case.beside[0].name
    message = "it keeps traces, but each update moves only the current entry"
    expected, observed = f"every entry with a trace in {name} changes", "Q(S, A) alone changed"
    remedy = "Add α·δ·e to every entry of the table, not just to Q(S, A)."
    add_finding(case.report, "unexplained-update", message, step, expected, observed, remedy=remedy)
    changes = (change for write in case.beside[0].writes for change in write.changes.values())
    cleared = len(case.beside) > 1 or any(new == 0 and (old or 0) > 1e-9 for old, new in changes)
    starts = [step for step in case.steps[1:] if step.first and step.order < case.beside[0].writes[-1].order]
    if len(starts) > 2 and not cleared:
        expected, observed = f"{name} is all zeros as an episode begins", f"it only ever decays, by {decay:g}"
        add_finding(
            case.report, "traces-kept", "traces survive the end of an episode", starts[0], expected, observed
        )


def check_step_size(case: Case) -> None:
    report, check, taken = case.report, "wrong-step-size", case.fit.alpha
    alphas = case.declared("alpha")
    if any(_same(taken, alpha, case.steps) for alpha in alphas):
        report.passed.append(check)
        return
    if not alphas:
        report.undecided[check] = "no α is declared; state it with --alpha"
        return
    decay = case.evidence.traces.decay if case.evidence.traces else None
    remedy = "Multiply the TD error by α."
    if decay and any(_same(taken, alpha, case.steps, decay) for alpha in alphas):
        cause, remedy = "α·γλ: the traces are decayed before they are applied", REMEDIES[check]
    elif any(_same(taken, lam, case.steps) for lam in case.declared("lam")):
        cause = "λ, not α"
    elif "alpha" in case.settings and math.isclose(report.alpha or 0, case.settings["alpha"], rel_tol=0.02):
        report.passed.append(check)  # a schedule that starts from it
        return
    elif report.alpha_varies or ("alpha" not in case.settings and _has_own_name(case, taken)):
        report.undecided[check] = f"the step taken is not `{alphas[0].name}` itself, which may be meant"
        return
    else:
        cause = "not the declared α"
    step = case.steps[0]
    expected = f"α = {alphas[0].read(step):.4g}"
    observed = f"a step of {taken.read(step):.4g}, to {step.new:.6g}"
    step.reward = case.fit.reward.read(step)
    add_finding(report, check, f"the step taken is {cause}", step, expected, observed, remedy=remedy)


def _has_own_name(case: Case, source: Source) -> bool:
    """Whether a variable that is no other setting holds this value, so that it may be the one meant."""
    names = [name for name in case.steps[0].variables if name[0] != "<" and "[" not in name]
    others = ("gamma", "lam", "epsilon", "reward", "state", "action")
    own = [name for name in names if not any(mentions(name, role) for role in others)]
    floats = [name for name in own if isinstance(case.steps[0].variables[name], float)]
    return any(_same(source, variable(name), case.steps) for name in floats)


def check_discount(case: Case) -> None:
    gammas, used = case.declared("gamma"), constant(case.fit.gamma)
    if not gammas or any(_same(used, gamma, case.steps, within=1e-5) for gamma in gammas):
        return
    if "gamma" in case.settings or case.fit.gamma > 0.998 or not _has_own_name(case, used):
        step = next((t.step for t in case.evidence.inner if not t.zero), case.steps[0])
        expected, observed = f"γ = {gammas[0].read(step):.4g}", f"γ = {case.fit.gamma:.4g}"
        message, remedy = "the discount used is not the declared γ", "Multiply the future value by γ"
        remedy += ", and see that the probabilities add up to 1." if case.evidence.averages else "."
        add_finding(case.report, "unexplained-update", message, step, expected, observed, remedy=remedy)
