import numpy as np
import pytest

import tdlab
from tdlab.cli import run

COIN = np.full((4, 2), 0.5)
BUDGET = {"steps": 2000, "runs": 10, "seed": 0}


def test_the_random_walk_has_the_known_errors():
    known = {(1, 0.8): 0.345, (2, 0.6): 0.276, (4, 0.4): 0.264, (8, 0.25): 0.276, (64, 0.1): 0.447}
    agents = [tdlab.Sarsa(n_step=n, alpha=alpha) for n, alpha in known]
    found = tdlab.compare(
        "random-walk", agents, policy=lambda _: "step", episodes=10, checkpoints=10, runs=2000, seed=0
    )
    errors = found.statistics("error")
    # The known figures are rounded means of 500 runs or more.
    bound = 4 * errors.sd * np.sqrt(1 / 2000 + 1 / 500) + 0.0005
    assert (np.abs(errors.mean - list(known.values())) < bound).all()
    assert found.ranking("error")[[0, -1]].tolist() == [2, 4]


def test_a_sweep_that_follows_a_policy_is_won_by_the_least_error(tmp_path):
    found = tdlab.compare("tiny", "sarsa", alpha=[0.001, 0.05, 1], policy=COIN, output=tmp_path, **BUDGET)
    alone = tdlab.train("tiny", tdlab.Sarsa(alpha=0.05), policy=COIN, **BUDGET)
    np.testing.assert_allclose(found.scores("error")[1], alone.errors(tdlab.evaluate("tiny", COIN), "rms"))
    assert found.winners.labels == ["SARSA, alpha=0.05"]
    assert '"SARSA, alpha=0.05" has the least RMS error' in found.report().answer
    assert found.table()["error_mean"].argmin() == 1
    for other in (None, np.tile([0.1, 0.9], (4, 1))):
        with pytest.raises(tdlab.InputError, match="policy"):
            tdlab.compare("tiny", "sarsa", alpha=[0.001, 0.05, 1], policy=other, output=tmp_path, **BUDGET)


def test_pairs_that_the_policy_never_takes_do_not_count():
    assert (
        tdlab.compare("tiny", "sarsa", alpha=0.5, policy=lambda _: 1, **BUDGET).scores("error").max() < 1e-9
    )


def test_the_command_takes_a_policy(capsys, tmp_path):
    command = "compare tiny --method sarsa --alpha 0.05,1 --policy uniform --steps 2000 --seed 0"
    assert run([*command.split(), "--plot", str(tmp_path / "errors.png")]) == 0
    assert "least RMS error" in capsys.readouterr().out


def test_a_report_says_when_the_expected_update_diverges():
    features = np.r_[np.c_[2 * np.eye(6), np.zeros(6), np.ones(6)], [[0] * 6 + [1, 2]]]
    agent = tdlab.ExpectedSarsa(alpha=0.01, features=features, target_policy=np.tile([0, 1], (7, 1)))
    result = tdlab.train("baird", agent, policy=np.tile([6 / 7, 1 / 7], (7, 1)), steps=20, compiled=False)
    assert "the expected update diverges" in result.report().answer


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"epsilon": 0.1}, "does not explore"),
        ({"memory": [1, 2]}, "memory=1"),
        ({"agents": "reinforce"}, "own policy"),
    ],
)
def test_what_cannot_follow_is_refused(options, words):
    with pytest.raises(tdlab.InputError, match=words):
        tdlab.compare("tiny", policy=COIN, alpha=0.1, **BUDGET, **options)
