import numpy as np
import pytest

import tdlab
from tests.agents.methods.experience import ACTIONS, GAMMA, STATES, assert_same, experience, with_returns

PLAIN = {"epsilon": 0.3, "gamma": GAMMA, "compiled": False}


@pytest.mark.parametrize("longest", [3, 1000])
def test_each_step_moves_towards_its_return(longest):
    learner, steps = experience(tdlab.MonteCarlo(alpha=0.2, n_step=longest, **PLAIN))
    q = np.zeros((STATES, ACTIONS))
    for step, target in with_returns(steps, lambda last: q[last.next_state, last.next_action], longest):
        q[step.state, step.action] += 0.2 * (target - q[step.state, step.action])
    assert_same(learner.q, q)


def test_in_pieces_of_one_step_it_is_sarsa():
    agents = tdlab.MonteCarlo(alpha=0.2, n_step=1, **PLAIN), tdlab.Sarsa(alpha=0.2, **PLAIN)
    assert_same(*(experience(agent)[0].q for agent in agents))


def test_it_converges_to_the_best_exploring_policy():
    result = tdlab.train(
        "tiny", tdlab.MonteCarlo(alpha="1/n^0.8", epsilon=0.5), steps=300_000, runs=8, seed=0
    )
    assert (
        result.errors(tdlab.solve("tiny", 0.5), "max").max()
        < 0.03
        < result.errors(tdlab.solve("tiny"), "max").min()
    )
