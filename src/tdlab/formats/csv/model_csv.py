"""A model from a CSV file or a DataFrame with a row for each outcome."""

import numpy as np

from tdlab.formats.csv.headers import OUTCOMES
from tdlab.formats.csv.typed_columns import Sheet, Source
from tdlab.problems.build_model import build_model
from tdlab.problems.labelled_outcomes import required_gamma, start_chances
from tdlab.problems.model import Model


def read_table(source: Source, gamma: float | None = None, start: object = None) -> Model:
    """Read the columns state, action, next_state, probability, reward (or cost) and terminated.

    A pair with no row is illegal. `start` is a state, a list of states or a dict from states to chances;
    by default it is the first state listed.
    """
    sheet = Sheet(source, OUTCOMES)
    sheet.require("state")
    sheet.require("action")
    terminated = sheet.flags("terminated")
    sheet.require("next_state", "fill it in, or mark the outcome as terminated", unless=terminated)
    states, (state, next_state) = sheet.names("state", "next_state")
    actions, (action,) = sheet.names("action")
    return build_model(
        name=sheet.name,
        gamma=required_gamma(sheet.name, gamma),
        states=states,
        actions=actions,
        state=state,
        action=action,
        next_state=np.where(next_state < 0, state, next_state),
        probability=sheet.numbers("probability") if "probability" in sheet else 1.0,
        reward=sheet.rewards(),
        noise=sheet.numbers("noise") if "noise" in sheet else 0.0,
        terminated=terminated,
        start=int(state[0]) if start is None else start_chances(sheet.name, states, start),
        notes=sheet.notes,
        place=sheet.place,
    )
