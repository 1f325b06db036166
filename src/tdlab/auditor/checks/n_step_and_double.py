"""Tell n-step and double methods, which are sound but not the rule expected, from faulty updates."""

import math
from collections.abc import Iterable

import numpy as np

from tdlab.auditor.audit_report import RULES
from tdlab.auditor.checks.context import Case, add_finding
from tdlab.auditor.inference.fit_parameters import Fit, Source
from tdlab.auditor.inference.observed_update import Step
from tdlab.auditor.recording.observations import Table, Transition
from tdlab.auditor.recording.q_snapshots import entries
from tdlab.support.arrays import Floats

_MOST_STEPS = 10


def check_relatives(case: Case, transitions: list[Transition], tables: list[Table]) -> bool:
    """Whether each target is a probe's last n rewards and then an entry: for n = 1, one of a twin table."""
    steps = [step for step in case.evidence.steps if step.new != step.old]
    if case.evidence.rule or not transitions or not steps:
        return False
    alphas, gammas = case.declared("alpha", steps), case.declared("gamma", steps)
    if not alphas or not gammas:
        return False
    table, gamma = case.evidence.reading.log.table, gammas[0].read(steps[0])
    own = _values_held([table])
    twins = _values_held(t for t in tables if t is not table and t.writes[0].transitions < steps[-1].elapsed)
    for n in range(1, _MOST_STEPS + 1):
        windows = {step: transitions[step.elapsed - n : step.elapsed] for step in steps if step.elapsed >= n}
        windows = {s: w for s, w in windows.items() if w[0].episode == w[-1].episode and not w[-1].ends}
        returns = {s: sum(gamma**k * t.reward for k, t in enumerate(w)) for s, w in windows.items()}
        fit = Fit(alphas[0], gamma**n, Source("", returns.__getitem__), case.evidence.reading.precision)
        futures = {step: fit.bootstrap(step) for step in windows}
        # Zero shows nothing, and nor does a value that the twins have in common.
        plain = own if n == 1 else np.zeros(1)
        telling = [step for step in windows if not _holds(plain, *futures[step])]
        proofs = [step for step in telling if _holds(twins if n == 1 else own, *futures[step])]
        cells = {(windows[step][0].state, windows[step][0].action, step.cell) for step in proofs}
        if len(proofs) >= max(10, 0.9 * len(telling)) and len(cells) == len({cell[:2] for cell in cells}):
            _report(case, proofs[0], n, returns[proofs[0]], futures[proofs[0]][0])
            return True
    return False


def _values_held(tables: Iterable[Table]) -> Floats:
    values = [0.0]
    for table in tables:
        values += entries(table.initial).values()
        values += (new for write in table.writes for _, new in write.changes.values())
    return np.unique(values)


def _holds(values: Floats, value: float, slack: float) -> bool:
    return math.isfinite(value) and bool((np.abs(values - value) <= slack).any())


def _report(case: Case, step: Step, n: int, rewards: float, future: float) -> None:
    if n == 1:
        method, observed = "a double method", f"B = {future:.6g}, an entry of another table"
    else:
        method = f"a {n}-step method"
        observed = f"{n} discounted rewards, {rewards:.6g} in all, and then the entry {future:.6g}"
    message = f"the target is that of {method}, not {RULES[case.report.expect]}"
    remedy = "Use one reward and one table. If the method is meant, the audit cannot check it further."
    expected = "one reward, and then a value from Q(S′, ·)"
    add_finding(case.report, "wrong-rule", message, step, expected, observed, remedy=remedy)
