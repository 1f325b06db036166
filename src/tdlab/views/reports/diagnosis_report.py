"""The report on a diagnosis of aliasing."""

import math
from typing import Any

from tdlab.exact.pomdp.aliasing import Conflict
from tdlab.exact.pomdp.diagnose import Diagnosis
from tdlab.problems.model import Model
from tdlab.support.labels import as_text
from tdlab.views.render.document import Block, Facts, Report, Section, Shown, Table, precise, share
from tdlab.views.reports.belief_bounds import between
from tdlab.views.reports.settings_section import describe_problem
from tdlab.views.units import REWARDS, Units

_SHOWN_CONFLICTS, _SHOWN_ACTIONS, _SHOWN_STATES = 8, 3, 2


def diagnosis_report(diagnosis: Diagnosis) -> Report:
    """In JSON, "conflicts" lists every conflict with all its states, and "advice" is one string."""
    model, measure = diagnosis.model, "Reward per step" if diagnosis.per_step else "Value at the start"
    sections = [
        Section(Units.of(model).words(measure), _values(diagnosis), "values"),
        Section("Remedies", _remedies(diagnosis)),
        Section("Observations whose states want different actions", _conflicts(diagnosis), "conflicts"),
        Section("λ-discrepancy", _discrepancy(diagnosis), "lambda_discrepancy"),
        Section("Notes", diagnosis.notes),
    ]
    conflicts = [
        {
            "observation": conflict.observation,
            "cost": conflict.cost,
            "compromise": conflict.compromise,
            "wants": _wants(model, conflict),
        }
        for conflict in diagnosis.conflicts
    ]
    data = {"problem": model.name, "gamma": model.gamma, "conflicts": conflicts, "advice": diagnosis.advice}
    return Report(
        f"Aliasing in {model.name}: {describe_problem(model).text}", sections, data, diagnosis.advice
    )


def _conflicts(diagnosis: Diagnosis) -> list[Block]:
    rows = [
        [
            _seen(conflict.observation),
            Shown(None, "out of time") if conflict.cost is None else conflict.cost,
            "" if conflict.cost is None else as_text(conflict.compromise),
            _in_short(_wants(diagnosis.model, conflict)),
        ]
        for conflict in diagnosis.conflicts[:_SHOWN_CONFLICTS]
    ]
    if not rows:
        return []
    left_out = len(diagnosis.conflicts) - len(rows)
    return [
        Table(["observation", "cost", "compromise", "wanted (in states)"], rows),
        "A cost is the value lost by keeping to the compromise there, seeing the state everywhere else.",
        *([f"There are {left_out:,} more; --json lists them all."] if left_out else []),
    ]


def _values(diagnosis: Diagnosis) -> list[Block]:
    units = Units.of(diagnosis.model)
    facts = {"Seeing the state": units.amount(diagnosis.full_state_score, 6)}
    if not diagnosis.remedies or not math.isfinite(diagnosis.full_state_score):
        return [Facts(facts)]
    facts["Belief optimum"] = between(units, *diagnosis.attainable, 5)
    facts["Loss no agent can recover"] = between(REWARDS, *diagnosis.unavoidable_loss)
    facts["Loss memory can recover"] = between(REWARDS, *diagnosis.recoverable_loss)
    return [Facts(facts)]


def _remedies(diagnosis: Diagnosis) -> list[Block]:
    units = Units.of(diagnosis.model)
    rows = [
        [
            remedy.name,
            len(best.policy.rows),
            units.amount(diagnosis.scores(remedy)[0], 6),
            best.proved,
            units.amount(diagnosis.scores(remedy)[1], 6),
            share(diagnosis.share_recovered(remedy)),
        ]
        for remedy, best in diagnosis.remedies.items()
    ]
    columns = ["remedy", "rows", "found", "proved", units.label("upper bound"), "recovered"]
    note = "Recovered is the share of the most that memory may recover. All but the coin are deterministic."
    return [Table(columns, rows), note] if rows else []


def _discrepancy(diagnosis: Diagnosis) -> list[Block]:
    gap, policy = diagnosis.discrepancy, "uniform" if diagnosis.uniform else "given"
    if "the λ-discrepancy" in diagnosis.left_out:
        return []
    if gap is None:
        return [Facts({"Policy": policy, "Size": Shown(None, "undefined, since its values are infinite")})]
    facts = {"Policy": policy, "Size": precise(gap.size, 6)}
    if gap.size:
        where = Shown(
            {"row": gap.row, "action": gap.action}, f"{_seen(gap.row)}, action {as_text(gap.action)}"
        )
        return [Facts({**facts, "Largest at": where})]
    return [Facts(facts), *(["0 does not rule out aliasing."] if diagnosis.model.hidden else [])]


def _wants(model: Model, conflict: Conflict) -> dict[str, list[Any]]:
    """The states that want each action, the most visited first."""
    wants: dict[str, list[Any]] = {}
    for state, action in zip(conflict.states.tolist(), conflict.wanted.tolist(), strict=True):
        wants.setdefault(as_text(model.actions[action]), []).append(model.states[state])
    return wants


def _in_short(wants: dict[str, list[Any]]) -> str:
    parts = []
    for action, states in list(wants.items())[:_SHOWN_ACTIONS]:
        more = f" +{len(states) - _SHOWN_STATES:,}" if len(states) > _SHOWN_STATES else ""
        parts.append(f"{action} [{'; '.join(map(as_text, states[:_SHOWN_STATES]))}{more}]")
    return ", ".join(parts) + (", ..." if len(wants) > _SHOWN_ACTIONS else "")


def _seen(label: Any) -> str:
    return "the unseen start" if label is None else as_text(label)
