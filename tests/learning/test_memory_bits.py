import pickle
from dataclasses import replace

import gymnasium as gym
import numpy as np
import pytest

import tdlab
from tdlab import cli
from tdlab.problems.memory_bits import with_memory_bits

AGENT = tdlab.Sarsa(alpha=tdlab.Linear(0.02), epsilon=tdlab.Linear(0.3), lam=0.9, memory_bits=1)
BEST = 4 * 0.9**6


@pytest.fixture(scope="module")
def learned():
    return tdlab.train("t-maze", AGENT, steps=2_000_000, runs=8, seed=0)


def test_one_bit_carries_the_sign_down_the_corridor(learned):
    assert learned.scores().max() == pytest.approx(BEST)
    policy = learned.policy("best")
    for sign in ("north", "south"):
        policy.reset()
        seen = [f"sign {sign}", *["corridor"] * 5, "junction"]
        assert [policy.act(one) for one in seen] == ["east"] * 6 + [sign]
    policy.reset()
    assert policy.act("sign north", legal={"west"}) == "west"
    assert "memory 1 and 1 bit" in " ".join(str(learned.report()).split())


@pytest.mark.parametrize(
    ("name", "settings"),
    [
        ("tiger", {"memory_bits": 2}),
        ("four-by-three", {"memory_bits": 1, "memory": 2, "remember_actions": True}),
        ("cliff-walking", {"memory_bits": 1}),
    ],
)
def test_bits_learn_exactly_as_a_plain_agent_does_on_the_product(name, settings):
    model, agent = tdlab.load(name), tdlab.Sarsa(alpha=0.1, epsilon=0.3, compiled=False, **settings)
    options = {"steps": 300, "max_steps": 50, "seed": 1}
    with_bits = tdlab.train(model, agent, **options)
    plain = tdlab.train(with_memory_bits(model, agent.memory_bits), replace(agent, memory_bits=0), **options)
    assert np.array_equal(with_bits.q, plain.q)
    assert with_bits.scores(exploring=True) == pytest.approx(plain.scores(exploring=True))


@pytest.mark.parametrize("suffix", ["tdlab", "csv", "json"])
def test_every_file_is_worth_what_was_scored(learned, tmp_path, suffix):
    path, policy = tmp_path / f"policy.{suffix}", learned.policy("best")
    (policy.save if suffix == "tdlab" else policy.export)(path)
    assert tdlab.evaluate("t-maze", path).value == pytest.approx(BEST)
    assert tdlab.evaluate("t-maze", path, exact=False, episodes=4).value == pytest.approx(BEST)


def test_the_table_alone_is_worth_it_too(learned):
    table = learned.policy("best").table().set_index(["observation", "observation_bits"])
    for sign in ("north", "south"):
        bits, taken = 0, []
        for seen in [f"sign {sign}", *["corridor"] * 5, "junction"]:
            action, bits = table.loc[(seen, bits), ["action", "action_bits"]]
            taken.append(action)
        assert taken == ["east"] * 6 + [sign]


def test_a_result_is_saved_and_resumed(tmp_path):
    agent = replace(AGENT, alpha=0.02, epsilon=0.3)
    whole = tdlab.train("t-maze", agent, steps=2000, seed=0)
    tdlab.train("t-maze", agent, steps=1000, seed=0).save(tmp_path / "half.tdlab")
    assert tdlab.resume(tmp_path / "half.tdlab", steps=2000).q == pytest.approx(whole.q)
    assert pickle.loads(pickle.dumps(whole.policy())).rows.bits == 1


def test_a_sweep_holds_each_setting_against_its_own_best():
    found = tdlab.compare("t-maze", [AGENT], memory_bits=[0, 1], steps=20_000, runs=2, seed=0, pick_by=None)
    assert found.greedy_best == pytest.approx([BEST / 2, BEST])


class Recall(gym.Env):
    """See a number, wait two steps in the dark, and say it. Only saying 0 is allowed in the dark."""

    observation_space, action_space = gym.spaces.Discrete(4), gym.spaces.Discrete(2)

    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        self.secret, self.time = int(self.np_random.integers(2)), 0
        return self.secret, {}

    def step(self, action):
        assert action == 0 or self.time in (0, 3)
        self.time += 1
        mask = np.array([1, self.time >= 3], np.int8)
        paid = self.time == 4 and action == self.secret
        return 2 + (self.time >= 3), float(paid), self.time == 4, False, {"action_mask": mask}


def test_bits_work_in_a_live_environment():
    result = tdlab.train(
        tdlab.load(Recall, gamma=1), replace(AGENT, alpha=0.05), episodes=3000, runs=3, seed=0
    )
    assert result.scores().max() == 1
    assert tdlab.evaluate(tdlab.load(Recall, gamma=1), result.policy("best"), episodes=20, seed=0).value == 1


def test_a_learner_keeps_its_bits_to_itself():
    learner = tdlab.Learner(tdlab.Sarsa(alpha=1.0, epsilon=0.0, gamma=1, memory_bits=1), 3, 2, seed=0)
    learner.update(2, (0, 1), 0.0, 1, (1, 0))
    learner.update(1, (1, 0), 5.0, 0, terminated=True)
    assert learner.q[learner.rows.labels.index((1, 1))].tolist() == [0, 5, 0, 0]
    learner.update(2, (0, 1), 0.0, 1, (1, 0))
    assert (learner.start(2), learner.step(0.0, 1)) == (0, 1)
    with pytest.raises(tdlab.InputError, match="state 3 is out of range"):
        learner.replay([3], [0], [0], [0], [0], [True], [False])


def test_solve_and_diagnose_find_the_bit(capsys):
    best = tdlab.solve(tdlab.load("t-maze", length=10), memory_bits=1)
    assert (best.value, best.proved) == (pytest.approx(4 * 0.9**11), True)
    assert tdlab.diagnose("t-maze", memory=1).advice.endswith("all of that: use memory_bits=1.")
    assert cli.run(["solve", "t-maze", "--memory-bits", "1"]) == 0
    assert "2.12576" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("problem", "bits", "message"), [("t-maze", 9, "at most 8"), ("mountain-car", 1, "continuous")]
)
def test_bits_that_cannot_work_are_refused(problem, bits, message):
    with pytest.raises(tdlab.InputError, match=message):
        tdlab.train(problem, tdlab.Sarsa(memory_bits=bits), steps=1)


def test_a_policy_with_bits_has_a_discrepancy_of_its_own():
    policy = tdlab.solve("t-maze", memory_bits=1).policy
    assert tdlab.diagnose("t-maze", policy, memory=1, seconds=0).discrepancy.action[0] in (
        "east",
        "north",
        "south",
    )
