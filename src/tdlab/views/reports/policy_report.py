"""The report on a policy alone, and the listing of its rows that other reports share."""

from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from tdlab.agents.policies.linear_policy import TilePolicy
from tdlab.agents.policies.plan import Plan
from tdlab.agents.policies.tabular_policy import Policy
from tdlab.support.arrays import Floats
from tdlab.support.labels import as_text
from tdlab.support.shell_quoting import command_line
from tdlab.views.render.document import Block, Facts, Report, Section, Shown, Table, counted, share
from tdlab.views.units import REWARDS, Units

if TYPE_CHECKING:
    from tdlab.agents.policies.belief_policy import BeliefPolicy

MAX_LISTED = 30


def policy_report(policy: "Policy | TilePolicy | Plan | BeliefPolicy", name: str) -> Report:
    sections = [Section("Summary", [Facts(_sizes(policy))])]
    if isinstance(policy, Policy):
        sections.append(Section("Policy", policy_rows(policy, REWARDS, values=policy.v)))
    answer = f"A policy alone has no score; run `tdlab evaluate PROBLEM {command_line(name)}`."
    return Report(f"The policy in {name}", sections, answer=answer)


def _sizes(policy: "Policy | TilePolicy | Plan | BeliefPolicy") -> dict[Any, Any]:
    if isinstance(policy, TilePolicy):
        return {"Features": str(policy.coder), "Actions": len(policy.coder.actions)}
    rows = policy.rows
    if isinstance(policy, Plan):
        return {"Steps": policy.horizon, "Rows": len(rows), "Actions": len(rows.actions)}
    if not isinstance(policy, Policy):
        return {"States": len(policy.states), Shown("vectors", "α-vectors"): len(policy.vector_actions)}
    sizes = {"Rows": len(rows), "Never visited": int(policy.unvisited.sum()), "Actions": len(rows.actions)}
    return sizes | {"Memory": rows.memory} | ({"Memory bits": rows.bits} if rows.bits else {})


def policy_rows(
    policy: Policy,
    units: Units,
    noun: str = "observation",
    head: str = "value",
    values: Floats | None = None,
    ties: bool = False,
) -> list[Block]:
    """The first rows of a policy. `ties` says that any choice among tied actions is as good as another."""
    whole, first = policy.rows, slice(MAX_LISTED)
    few = replace(whole, histories=whole.histories[first], legal=whole.legal[first])
    rows: list[list[Any]] = []
    for row, (text, one) in enumerate(zip(few.texts, policy.actions[first], strict=True)):
        listed = np.flatnonzero(policy.probabilities[row]) if ties or one < 0 else [one]
        names = [as_text(whole.actions[int(action)]) for action in listed]
        shares = [share(probability).text for probability in policy.probabilities[row, listed]]
        words = [f"{name} ({text})" for name, text in zip(names, shares, strict=True)] if one < 0 else names
        action = Shown(names, " or ".join(words[:4]) + (" or ..." if len(words) > 4 else ""))
        rows.append([text, action, *([] if values is None else [units.amount(values[row], 6)])])
    columns = ["history" if whole.memory > 1 else noun, "action", units.label(head)][: len(rows[0])]
    blocks: list[Block] = [Table(columns, rows, "rows")]
    if (more := len(whole) - MAX_LISTED) > 0:
        blocks.append(f"... and {counted(more, 'more row')}. For all of them, use --save and `tdlab export`.")
    return blocks
