"""One action for each row of a learned policy, for those who take it away as a plain table.

Scores split ties evenly. The first of the tied actions may be worth far less: it may walk into a wall.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from tdlab.agents.policies.tabular_policy import Policy
from tdlab.errors import InputError
from tdlab.exact.evaluation.evaluate import Evaluation
from tdlab.exact.solving import solve
from tdlab.learning.scoring.reference_values import main_score, reaches
from tdlab.problems.model import Model, Outcomes
from tdlab.support.arrays import Bools, Floats, Ints


def break_ties(model: Model, policy: Policy) -> Ints:
    """Actions that score at least as well as the even split. Failing that, -1 for each tie that it meets."""
    tied, rows = policy.likeliest, policy.rows
    several = tied.sum(axis=1) > 1
    first: Ints = tied.argmax(axis=1)
    if not several.any():
        return first
    try:
        split = Evaluation(model, Policy(rows, tied / tied.sum(axis=1, keepdims=True)))
    except InputError:  # too large to evaluate
        return replace(policy, tie_break=None).actions
    for actions in _candidates(model, tied, split):
        alone = Evaluation(model, Policy(rows, np.eye(len(rows.actions))[actions]))
        if reaches(_figures(alone), _figures(split)).all():
            return actions
    return np.where(several & ~np.isnan(split.v), -1, first)


def _candidates(model: Model, tied: Bools, split: Evaluation) -> Iterator[Ints]:
    """Those that use the model least come first."""
    yield tied.argmax(axis=1)
    yield np.where(tied, np.nan_to_num(split.q), -np.inf).argmax(axis=1)
    if not (model.hidden or split.rows.remembers):
        kept = tied.ravel()[model.outcomes.pair]
        yield solve(replace(model, outcomes=Outcomes._make(part[kept] for part in model.outcomes))).actions


def _figures(evaluation: Evaluation) -> Floats:
    """All that a report may have given for the policy."""
    measure, score = main_score(evaluation)
    return np.array([score, evaluation.value_within_limit if measure == "value" else score])
