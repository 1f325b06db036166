import pickle
from dataclasses import replace

import numpy as np
import pytest

import tdlab
from tdlab.problems.memory_bits import with_memory_bits

AGENT = tdlab.Sarsa(alpha=tdlab.Linear(0.02), epsilon=tdlab.Linear(0.3), lam=0.9, memory_bits=1)
BEST = 4 * 0.9**6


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


def test_a_result_is_saved_and_resumed(tmp_path):
    agent = replace(AGENT, alpha=0.02, epsilon=0.3)
    whole = tdlab.train("t-maze", agent, steps=2000, seed=0)
    tdlab.train("t-maze", agent, steps=1000, seed=0).save(tmp_path / "half.tdlab")
    assert tdlab.resume(tmp_path / "half.tdlab", steps=2000).q == pytest.approx(whole.q)
    assert pickle.loads(pickle.dumps(whole.policy())).rows.bits == 1


def test_a_sweep_holds_each_setting_against_its_own_best():
    found = tdlab.compare("t-maze", [AGENT], memory_bits=[0, 1], steps=20_000, runs=2, seed=0, pick_by=None)
    assert found.greedy_best == pytest.approx([BEST / 2, BEST])


def test_a_learner_keeps_its_bits_to_itself():
    learner = tdlab.Learner(tdlab.Sarsa(alpha=1.0, epsilon=0.0, gamma=1, memory_bits=1), 3, 2, seed=0)
    learner.update(2, (0, 1), 0.0, 1, (1, 0))
    learner.update(1, (1, 0), 5.0, 0, terminated=True)
    assert learner.q[learner.rows.labels.index((1, 1))].tolist() == [0, 5, 0, 0]
    learner.update(2, (0, 1), 0.0, 1, (1, 0))
    assert (learner.start(2), learner.step(0.0, 1)) == (0, 1)
    with pytest.raises(tdlab.InputError, match="state 3 is out of range"):
        learner.replay([3], [0], [0], [0], [0], [True], [False])


@pytest.mark.parametrize(
    ("problem", "bits", "message"), [("t-maze", 9, "at most 8"), ("mountain-car", 1, "tile")]
)
def test_bits_that_cannot_work_are_refused(problem, bits, message):
    with pytest.raises(tdlab.InputError, match=message):
        tdlab.train(problem, tdlab.Sarsa(memory_bits=bits), steps=1)
