"""A model from a table with a row for each outcome."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from tdlab.formats.csv.headers import OUTCOMES
from tdlab.formats.csv.reader import Source
from tdlab.formats.csv.typed_columns import Sheet, joint_codes
from tdlab.formats.csv.unused_columns import (
    gives_costs,
    holds_numbers,
    read_flags,
    read_rewards,
    refuse_if_unused_fits,
)
from tdlab.formats.rounded_probabilities import undo_rounding
from tdlab.problems.build_model import build_model
from tdlab.problems.labelled_outcomes import required_gamma, start_probabilities
from tdlab.problems.model import Model
from tdlab.support.arrays import Floats, Ints


def read_table(
    source: Source,
    gamma: float | None = None,
    start: object = None,
    columns: Mapping[str, Any] | None = None,
    encoding: str | None = None,
    decimal: str | None = None,
    sheet: str | None = None,
) -> Model:
    """Read the columns state, action, next_state, probability (or count), reward and terminated.

    A pair with no row is illegal. `start` is a state, a list of states or a dict from states to
    probabilities; by default it is the first state listed. `columns` gives the title or titles of a role.
    """
    table = Sheet(source, OUTCOMES.titled(columns), encoding=encoding, decimal=decimal, sheet=sheet)
    table.require("state")
    table.require("action")
    terminated = read_flags(table, "terminated")
    table.require("next_state", "fill it in, or mark the outcome as terminated", unless=terminated)
    states, (state, next_state) = table.names("state", "next_state")
    actions, (action,) = table.names("action")
    reward = read_rewards(table)
    first = (
        np.arange(len(states)) == state[0]
        if start is None
        else start_probabilities(table.name, states, start)
    )
    entered = [np.isin(state, next_state[terminated == ends]) for ends in (True, False)]
    if (unpaid := entered[0] & ~entered[1] & (first[state] == 0) & (reward != 0)).any():
        table.remarks.append(
            f"{table.place(int(unpaid.argmax()))}: this reward is never paid, since the episode has ended "
            "by then. Put it on the outcomes that enter that state."
        )
    return build_model(
        name=table.name,
        gamma=required_gamma(table.name, gamma),
        states=states,
        actions=actions,
        state=state,
        action=action,
        next_state=np.where(next_state < 0, state, next_state),
        probability=_probabilities(table, joint_codes(state * len(actions) + action)[0]),
        reward=reward,
        noise=table.numbers("noise") if "noise" in table else 0.0,
        terminated=terminated,
        start=first.astype(np.float64),
        costs=gives_costs(table),
        notes=table.notes,
        place=table.place,
    )


def _probabilities(table: Sheet, pair: Ints) -> Floats:
    if "count" in table and ("probability" not in table or "count" in table.columns.given):
        table.positions.pop("probability", None)
        count = table.numbers("count")
        total: Floats = np.bincount(pair, count)[pair].astype(np.float64)
        if (wrong := (count < 0) | (total == 0)).any():
            row = int(wrong.argmax())
            table.refuse(row, f"the count is {count[row]:g}; give at least 0, and more for some outcome.")
        table.remarks.append(f"The probabilities are each pair's shares of {table.title('count')!r}.")
        return count / total
    table.positions.pop("count", None)
    if "probability" not in table:
        if pair.max() + 1 < len(pair):
            refuse_if_unused_fits(table, "probability", lambda at: holds_numbers(table, at))
        return np.ones(len(pair))
    probability = table.numbers("probability")
    if abs(np.median(np.bincount(pair, probability)) - 100) <= 5:
        probability = probability / 100
    probability, notes = undo_rounding(probability, pair)
    table.remarks += notes
    return probability
