import numpy as np
import pytest

import tdlab
from examples import cliff_routes, falling_exploration, noisy_rewards, on_and_off_policy


def test_sarsas_target_varies_more(tmp_path):
    variances = noisy_rewards.main(tmp_path, episodes=200)
    assert variances["Expected SARSA"] == pytest.approx([noisy_rewards.NOISE**2] * 20)
    assert min(variances["SARSA"]) > 1.1 * noisy_rewards.NOISE**2
    assert (tmp_path / "noisy-rewards.png").exists()


def test_only_sarsas_route_depends_on_epsilon(tmp_path):
    sarsa, q_learning = cliff_routes.main(tmp_path, runs=5).statistics("greedy").median.reshape(2, 3)
    assert q_learning.tolist() == [-13] * 3
    assert sarsa.tolist() == [-15, -15, -17]
    assert (tmp_path / "cliff-routes.png").exists()


def test_falling_exploration_loses_early_and_wins_late(tmp_path):
    comparison = falling_exploration.main(tmp_path, episodes=3000, runs=8)
    assert comparison.ranking("early")[-1] == comparison.ranking("final")[0] == 2
    assert (tmp_path / "falling-exploration.png").exists()


def test_the_two_kinds_of_control_part_at_a_sixth(tmp_path):
    for epsilon in np.linspace(0, 1, 7):
        assert tdlab.solve(on_and_off_policy.LEDGE, epsilon).q[0] == pytest.approx([1, 2 - 6 * epsilon])
    sarsa, q_learning = on_and_off_policy.main(tmp_path, 5000).statistics("greedy").median.reshape(2, 5)
    assert (sarsa.tolist(), q_learning.tolist()) == ([2, 2, 1, 1, 1], [2] * 5)
    assert (tmp_path / "on-and-off-policy.png").exists()
