import numpy as np
import pandas as pd
import pytest

from tdlab.agents.policies.tabular_policy import Policy
from tdlab.errors import InputError
from tdlab.exact.evaluation.evaluate import evaluate
from tdlab.exact.pomdp.histories import histories
from tdlab.exact.solving import solve
from tdlab.formats.loading import load
from tdlab.formats.policy_files import read_policy
from tests.formats.mutations import mutations

ODD_NAMES = pd.DataFrame(
    {"state": ["=a", "=a", "NA", "NA"], "action": ["-x", "a,b"] * 2, "next": ["NA", "=a"] * 2, "r": range(4)}
)


@pytest.fixture
def read(tmp_path):
    def from_text(text, problem="tiny", name="rule.csv"):
        (tmp_path / name).write_text(text)
        return evaluate(load(problem), read_policy(tmp_path / name, load(problem))).value

    return from_text


@pytest.mark.parametrize("suffix", [".csv", ".json", ".tdlab"])
@pytest.mark.parametrize(
    ("source", "memory", "remember_actions"),
    [
        ("cliff-walking", 1, False),
        ("S.\n.G", 2, False),
        ("tiger", 1, False),
        ("tiger", 2, True),
        (ODD_NAMES, 1, True),
    ],
)
def test_what_was_written_scores_the_same(tmp_path, source, memory, remember_actions, suffix):
    model = load(source, gamma=0.9)
    rows = histories(model, memory, remember_actions).rows
    policy = Policy(rows, np.random.default_rng(0).dirichlet(np.ones(model.n_actions), len(rows)))
    path = tmp_path / f"policy{suffix}"
    (policy.save if suffix == ".tdlab" else policy.export)(path)
    assert evaluate(model, read_policy(path, model)).value == pytest.approx(evaluate(model, policy).value)


def test_rules_of_thumb(read):
    assert read("state,action\n0,1\n1,0\n2,1\n") == pytest.approx(1.8)
    assert read("My rule\nState;Action\n*;0\n") == pytest.approx(0.9)
    assert read("state,action,probability\n0,0,0.5\n0,1,0.5\n1,0,1\n2,1,1\n") == pytest.approx(1.35)
    assert read("state,action\n36,Up\n35,DOWN\n*,right\n", "cliff-walking") == -13
    assert read("observation,action\n*,listen\n", "tiger") == pytest.approx(-20)


def test_an_action_changed_in_an_export_counts(read):
    table = solve(load("tiny")).policy.table()
    table.loc[[0, 1], "action"] = 0
    assert read(table.to_csv()) == pytest.approx(0.9)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("state,action\n0,1\n", "gives no action for 1 and 1 more"),
        ("state,action\n*,1\n9,1\n", "line 3: there is no state '9'"),
        ("state,action\n*,jump\n", "line 2: there is no action 'jump'"),
        ("state,action\n*,0\n0,1\n0,0\n", "line 4: the probabilities for this state add up to 2"),
        ("state,action,p\n*,0,2\n*,1,-1\n", "line 3: a probability is negative"),
        ("observation_2_ago,state,action\n0,0,0\n", "gap at 'observation_2_ago'"),
    ],
)
def test_errors(read, text, message):
    with pytest.raises(InputError, match=message):
        read(text)


@pytest.mark.parametrize("suffix", ["csv", "json"])
def test_a_damaged_export_is_read_or_gets_a_clear_error(read, suffix):
    rows = histories(load("tiny"), 2, True).rows
    text = getattr(Policy(rows, np.full(rows.legal.shape, 0.5)), f"to_{suffix}")()
    refused = 0
    for damaged in mutations(text, ["*", "null", "[]", "{}", "-1", '"', "1e400", "9" * 400, ","], 150):
        try:
            assert 0 <= read(damaged, name=f"rule.{suffix}") <= 2
        except InputError:
            refused += 1
    assert 50 < refused < 150
