import dataclasses
import math
import pickle

import numpy as np
import pytest

from tdlab import ExpectedSarsa, InputError, Linear, QLearning, Sarsa
from tdlab.agents.action_masks import as_mask


@pytest.mark.parametrize("name", ["alpha", "epsilon", "gamma", "lam"])
@pytest.mark.parametrize("value", [-0.1, 1500, math.nan, math.inf, True, [0.1]])
def test_settings_out_of_range_are_named(name, value):
    with pytest.raises(InputError, match=f"{name} is .*from 0 to 1"):
        Sarsa(**{name: value})


@pytest.mark.parametrize(
    "settings",
    [
        {"memory": 0},
        {"n_step": 1.5},
        {"trace": "dutch"},
        {"initial_q": math.nan},
        {"initial_q": [1, 2]},
        {"initial_q": [[math.inf]]},
        {"temperature": -1},
        {"double": "yes"},
        {"bounds": [(1, 0)]},
        {"epsilon": 0.1, "temperature": 1},
    ],
    ids=str,
)
def test_other_bad_settings_are_named(settings):
    with pytest.raises(InputError, match=next(iter(settings))):
        Sarsa(**settings)


def test_agents_are_frozen_values():
    table = np.ones((2, 2))
    agent = Sarsa(alpha=Linear(0.5, steps=10), initial_q=table)
    table[0, 0] = 7
    assert agent.initial_q[0, 0] == 1
    assert len({agent, pickle.loads(pickle.dumps(agent)), Sarsa(**agent.settings())}) == 1
    assert len({Sarsa(), ExpectedSarsa(), QLearning(), Sarsa(lam=0.5), agent}) == 5
    with pytest.raises(dataclasses.FrozenInstanceError):
        agent.alpha = 1


@pytest.mark.parametrize(
    "legal",
    [[True, False, True], [1, 0, 1], np.array([1, 0, 1], np.int8), np.array([1.0, 0, 1]), {0, 2}, [2, 0]],
)
def test_legal_actions_as_a_mask_or_by_name(legal):
    assert as_mask(legal, range(3)).tolist() == [True, False, True]


@pytest.mark.parametrize(
    ("legal", "message"),
    [([0, 1], "may be a mask"), ([False, False], "allows no action"), ({5}, "no action 5")],
)
def test_unclear_or_empty_masks_are_refused(legal, message):
    with pytest.raises(InputError, match=message):
        as_mask(legal, range(2))


def test_a_misspelt_setting_names_the_nearest():
    with pytest.raises(InputError, match=r"alpah is not a setting.*alpha"):
        Sarsa(alpah=0.1)
