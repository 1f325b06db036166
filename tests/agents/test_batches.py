import numpy as np
import pandas as pd
import pytest

import tdlab
from tdlab import InputError, Policy, TilePolicy
from tdlab.agents.features.tabular import Rows
from tdlab.agents.features.tile_coder import TileCoder

GENERATOR = np.random.default_rng(0)
CELLS = [(0, 1), (1, 0), (2, 2)]


def in_turn(policy, observations, **options):
    policy.reset(seed=1)
    actions = [policy.act(observation, **options) for observation in observations]
    policy.reset(seed=1)
    return actions


@pytest.mark.parametrize("labels", [range(3), ("low", "mid", "high"), tuple(CELLS), tuple(np.array(CELLS))])
@pytest.mark.parametrize("form", [list, np.array, pd.Series, pd.DataFrame])
@pytest.mark.parametrize("options", [{}, {"legal": {"a", "c"}}, {"unvisited": "raise"}])
def test_a_batch_gets_the_actions_of_each_in_turn(labels, form, options):
    policy = Policy(
        Rows.plain(labels, ("a", "b", "c")), np.array([[0.2, 0.3, 0.5], [1, 0, 0], [0, 0.5, 0.5]])
    )
    observations = [labels[at] for at in np.arange(40) % 3]
    expected = in_turn(policy, observations, **options)
    assert list(policy.act(form(observations), **options)) == expected
    assert len(set(expected)) > 1


def test_each_row_may_have_its_own_legal_actions_and_keeps_its_index():
    policy = Policy(Rows.plain(range(2), range(2)), np.full((2, 2), 0.5))
    frame = pd.DataFrame({"note": "x", "state": [0, 1, 1]}, index=[7, 8, 9])
    masks = np.array([[True, False], [False, True], [True, False]])
    assert policy.act(frame, masks).to_dict() == {7: 0, 8: 1, 9: 0}
    assert len(policy.act(frame[:0])) == 0
    for batch, legal, message in [
        (frame, masks[:2], "legal has 2 rows"),
        (frame.rename(columns={"state": "x"}), None, "has 2 columns, and an observation has 1"),
        (frame.assign(state=5), None, "no observation 5"),
    ]:
        with pytest.raises(InputError, match=message):
            policy.act(batch, legal)


@pytest.mark.parametrize("options", [{}, {"legal": {0, 2}}])
def test_tiles_take_a_batch(options):
    coder = TileCoder((0.0, 0.0), (1.0, 1.0), 2, 3, range(3), ())
    policy = TilePolicy(coder, GENERATOR.normal(size=(len(coder), 3)), epsilon=0.3)
    points = GENERATOR.random((30, 2))
    for form in points, points.tolist(), pd.DataFrame(points):
        expected = in_turn(policy, points, **options)
        assert list(policy.act(form, **options)) == expected


def test_a_saved_policy_finds_its_columns_and_its_bins(tmp_path):
    heat, kind = GENERATOR.random(2000) * 30, GENERATOR.choice(["x", "y"], 2000)
    cool = GENERATOR.integers(2, size=2000)
    right = (heat >= 20) & (kind == "x")
    log = pd.DataFrame({"heat": heat, "kind": kind, "action": cool, "reward": 1 * (cool == right), "done": 1})
    estimate = tdlab.learn_from_log(log, 1, columns={"state": ["heat", "kind"]}, bins={"heat": [10, 20]})
    estimate.improve().policy().save(tmp_path / "better.tdlab")
    policy = Policy.load(tmp_path / "better.tdlab")
    assert (policy.act(log[["kind", "reward", "heat"]]) == right).all()
    for one in (20, "x"), {"kind": "x", "heat": 99.5}, log[right].iloc[0]:
        assert policy.act(one) == 1
    assert policy.act([{"kind": "x", "heat": 19.99}, {"kind": "x", "heat": 21}]) == [0, 1]
    with pytest.raises(InputError, match="no column 'heat'"):
        policy.act(log[["kind", "reward"]])
    with pytest.raises(InputError, match="no observation"):
        policy.act((np.nan, "x"))
    assert estimate.policy().table().action.isna().all()  # it draws, so no one action stands for it
