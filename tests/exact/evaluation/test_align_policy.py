from dataclasses import replace

import numpy as np
import pytest

from tdlab.agents.features.tabular import Rows
from tdlab.agents.policies.tabular_policy import Policy
from tdlab.errors import InputError
from tdlab.exact.evaluation.align_policy import match_rows
from tdlab.exact.evaluation.evaluate import evaluate
from tdlab.exact.pomdp.histories import histories
from tdlab.exact.solving import solve
from tdlab.formats.loading import load
from tests.exact.small_models import from_rows

ONE_ILLEGAL = [(0, 0, 1, 1, 1), (0, 1, 1, None, 0), (1, 0, 1, None, 2), (2, 0, 1, None, 5)]


def test_every_form_of_a_policy():
    cliff = load("cliff-walking")
    actions = solve(cliff).actions
    names = {state: cliff.actions[actions[state]] for state in np.flatnonzero(cliff.reachable).tolist()}
    probabilities = np.eye(4)[actions]
    live = Policy(Rows.plain(range(48), range(4)), probabilities)
    for policy in actions, actions.tolist(), probabilities, names, names.get, actions.__getitem__, live:
        assert evaluate(cliff, policy).value == -13


@pytest.mark.parametrize("remember_actions", [False, True])
def test_rows_are_matched_by_their_labels_and_missing_ones_are_uniform(remember_actions):
    model = load("four-by-three")
    rows = histories(model, 2, remember_actions).rows
    probabilities = np.random.default_rng(0).dirichlet(np.ones(4), len(rows))
    probabilities[:5] = 0.25
    action, seen = np.divmod(rows.histories, rows.empty + 1)
    seen, action = np.where(seen == rows.empty, seen, rows.empty - 1 - seen), np.where(action, 5 - action, 0)
    backwards = replace(
        rows,
        observations=rows.observations[::-1],
        actions=rows.actions[::-1],
        histories=(action * (rows.empty + 1) + seen)[:4:-1],
        legal=rows.legal[5:],
    )
    assert backwards.labels == rows.labels[:4:-1]
    matched = evaluate(model, Policy(backwards, probabilities[:4:-1, ::-1]))
    assert matched.probabilities == pytest.approx(probabilities)


def test_rows_without_a_model():
    rows = Rows.plain(("dry", "wet"), ("walk", "ride"))
    partial = Policy(Rows.plain(("wet",), ("ride",)), np.ones((1, 1)))
    assert match_rows("commute", rows, partial).tolist() == [[0.5, 0.5], [0, 1]]
    assert match_rows("commute", rows, {"dry": "walk", "wet": 1}).tolist() == [[1, 0], [0, 1]]
    with pytest.raises(InputError, match="no action for observation 'wet'"):
        match_rows("commute", rows, {"dry": "walk"})


def test_what_cannot_occur_is_not_checked():
    evaluation = evaluate(from_rows(ONE_ILLEGAL), [[1, 0], [1, np.nan], [0, 7]])
    assert evaluation.v.tolist() == [3, 2, 5]
    assert np.isnan(evaluation.q[1:, 1]).all()


@pytest.mark.parametrize(
    ("policy", "message"),
    [
        (np.ones((2, 2)), r"shape \(2, 2\); give a Policy, a \(3, 2\) array"),
        ("greedy", "is a str that is not all numbers"),
        (None, r"shape \(\)"),
        ([0, 2, 0], "action for observation 1 is 2; give a whole number from 0 to 1"),
        ([0, 1, 0], "takes action 1 for observation 1, where it is not legal"),
        ([[0.5, 0.4], [1, 0], [1, 0]], "for observation 0 add up to 0.9, not 1"),
        ([[-1, 2], [1, 0], [1, 0]], "probability of action 0 for observation 0 is -1"),
        ([[np.nan, 1], [1, 0], [1, 0]], "is nan"),
        (lambda state: "jump", "no action for observation 0: there is no action 'jump'"),
        ({0: 0}, r"no action for observation 1: the dict has no such key"),
        (Policy(Rows.plain(range(2), range(2)), np.eye(2)), "is for 2 observations and example has 3"),
        (
            Policy(Rows.plain(("a", "b"), range(2)), np.eye(2)),
            "does not fit example: there is no observation 'a'",
        ),
    ],
)
def test_bad_policies(policy, message):
    with pytest.raises(InputError, match=message):
        evaluate(from_rows(ONE_ILLEGAL), policy)


@pytest.mark.parametrize("horizon", [-1, 2.5, 10**13])
def test_bad_horizons(horizon):
    with pytest.raises(InputError, match="horizon is"):
        evaluate(from_rows(ONE_ILLEGAL), [0, 0, 0], horizon)
