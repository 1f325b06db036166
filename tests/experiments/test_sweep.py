import numpy as np
import pytest

from tdlab import ExpectedSarsa, InputError, Linear, QLearning, Sarsa, compare
from tdlab.experiments.sweep import sweep_of


def test_every_combination_is_made_and_named():
    sweep = sweep_of(["sarsa", QLearning(epsilon=0.3)], {"alpha": np.array([0.1, 1]), "lam": (0, 0.9)})
    assert sweep.labels[:3] == [f"SARSA, alpha={rest}" for rest in ("0.1, lam=0", "0.1, lam=0.9", "1, lam=0")]
    assert sweep.agents[-1] == QLearning(alpha=1, lam=0.9, epsilon=0.3)
    assert sweep.index("Q-learning, alpha=1, lam=0.9") == sweep.index(-1) == 7


def test_one_value_goes_to_all_three_methods():
    sweep = sweep_of(None, {"alpha": "linear:0.2:0", "epsilon": [0.1]})
    assert sweep.agents == [
        kind(alpha=Linear(0.2), epsilon=0.1) for kind in (Sarsa, ExpectedSarsa, QLearning)
    ]
    assert sweep.labels == ["SARSA", "Expected SARSA", "Q-learning"]


def test_labels_tell_agents_apart():
    agents = [Sarsa(alpha=0.1), Sarsa(alpha=0.5), Sarsa(alpha=0.5), Sarsa(lam=0.9)]
    assert sweep_of(agents, {}).labels == [
        *("SARSA, alpha=0.1", "SARSA, alpha=0.5", "SARSA, alpha=0.5 (2)", "SARSA(0.9)")
    ]
    assert sweep_of({"mine": "sarsa"}, {"double": [False, True]}).labels[1] == "mine, double=True"


@pytest.mark.parametrize(
    ("settings", "count"),
    [
        ({"initial_q": np.zeros((4, 2))}, 1),
        ({"initial_q": [[0, 1], [2, 3]]}, 1),
        ({"initial_q": [np.zeros((4, 2)), np.ones((4, 2)), 5]}, 3),
        ({"bounds": [(0, 1), None]}, 1),
        ({"bounds": [[(0, 1), None], [(0, 2), (0, 1)], 3]}, 3),
        ({"memory": range(1, 4)}, 3),
    ],
)
def test_a_table_or_bounds_are_one_value(settings, count):
    assert len(set(sweep_of("sarsa", settings).labels)) == count


def test_a_method_nobody_named_is_left_out_if_it_cannot_take_a_setting():
    sweep = sweep_of(None, {"n_step": [1, 4]})
    assert sweep.families == ["SARSA", "Expected SARSA"]
    assert "Q-learning is left out" in sweep.notes[0]


@pytest.mark.parametrize(
    ("agents", "settings", "message"),
    [
        (None, {"alhpa": 0.1}, "did you mean 'alpha'"),
        (None, {"alpha": []}, "alpha is an empty list"),
        (None, {"epsilon": [0.1, 2]}, "epsilon is 2"),
        (["q-learning"], {"n_step": [1, 4]}, "n-step Q-learning"),
        ([], {}, "agents is empty"),
        (["sarsa", 3], {}, "3 is not an agent"),
        (None, {"memory": range(1, 10**4), "n_step": range(1, 10**4)}, "give at most 1,000,000"),
    ],
)
def test_bad_input_is_named(agents, settings, message):
    with pytest.raises(InputError, match=message):
        sweep_of(agents, settings)


def test_a_step_size_above_1_is_refused_for_a_table_wherever_it_stands_in_the_sweep():
    with pytest.raises(InputError, match="alpha is 2"):
        compare("tiny", "sarsa", alpha=[0.1, 2], steps=10, compiled=False)


def test_a_setting_with_no_default_can_be_given_or_swept():
    class Scaled(Sarsa):
        scale: float

    assert [agent.scale for agent in sweep_of(Scaled, {"scale": [1, 2]}).agents] == [1, 2]
    assert sweep_of([Scaled, "sarsa"], {"scale": 3}).agents[0].scale == 3
    with pytest.raises(InputError, match="no default for scale"):
        sweep_of(Scaled, {"alpha": [0.1, 0.2]})
