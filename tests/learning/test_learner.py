import copy
import math

import numpy as np
import pytest
from gymnasium import spaces

import tdlab
from tdlab import InputError, Learner, QLearning, Sarsa


def test_a_learner_needs_gamma_and_keeps_a_tenth():
    with pytest.raises(InputError, match=r"Sarsa\(gamma=0.99\)"):
        Learner(Sarsa(), 2, 2)
    with pytest.raises(InputError, match="runs over the budget"):
        Learner(Sarsa(gamma=1, alpha="linear:1:0"), 2, 2)
    assert Learner(Sarsa(gamma=1), 2, 2).agent == Sarsa(gamma=1, alpha=0.1, epsilon=0.1)


def test_spaces_are_spoken_in_their_own_terms():
    observations = spaces.Dict(a=spaces.Discrete(2, start=5), b=spaces.MultiBinary(2))
    learner = Learner(Sarsa(gamma=1, alpha=1), observations, spaces.Discrete(3, start=-1), seed=0)
    seen = {"b": np.array([1, 0], np.int8), "a": np.int64(6)}
    action = learner.start(seen, legal={-1})
    assert action == -1
    assert learner.step(4.0, seen, True, False) is None
    assert learner.q[6, 0] == 4
    assert np.isnan(learner.q[6, 1:]).all()
    assert learner.policy().act(seen) == -1


@pytest.mark.parametrize(
    ("reward", "observation", "message"),
    [
        (math.nan, 0, "reward is nan"),
        (math.inf, 0, "reward is inf"),
        (None, 0, "reward is None"),
        (0, 2, "no observation 2"),
        (0, -1, "no observation -1"),
    ],
)
def test_a_bad_step_is_refused_and_nothing_is_lost(reward, observation, message):
    learner = Learner(Sarsa(gamma=1, alpha=1), 2, 1)
    learner.start(0)
    with pytest.raises(InputError, match=message):
        learner.step(reward, observation)
    learner.step(3, 1)
    assert learner.q.tolist() == [[3], [0]]


def test_stepping_outside_an_episode_is_refused():
    with pytest.raises(InputError, match="call start"):
        Learner(Sarsa(gamma=1), 2, 2).step(0, 0)


def test_explicit_updates_keep_traces_only_along_a_chain():
    learner = Learner(Sarsa(gamma=1, alpha=1, lam=0.5), 4, 1)
    learner.update(0, 0, 0, 1, 0)
    learner.update(1, 0, 8, 2, 0)
    learner.update(3, 0, 2, 2, terminated=True)
    assert learner.q[:, 0].tolist() == [4, 8, 0, 2]
    with pytest.raises(InputError, match="give next_action"):
        learner.update(0, 0, 0, 1)
    assert Learner(QLearning(gamma=1, initial_q=1), 2, 2).update(0, 0, 2, 1) == (3, 2)


def test_replay_equals_explicit_updates():
    steps = [(0, 1, 1.0, 1, 0, False, False), (1, 0, 2.0, 0, 1, False, True), (1, 1, 3.0, 0, 0, True, False)]
    one, other = (Learner(Sarsa(gamma=0.9, lam=0.8, initial_q=1), 2, 2) for _ in range(2))
    assert one.replay(*zip(*steps, strict=True)).tolist() == [other.update(*step).delta for step in steps]
    np.testing.assert_array_equal(one.q, other.q)


def test_a_copy_goes_its_own_way():
    original = Learner(Sarsa(gamma=1, alpha=1, lam=0.5), 2, 1)
    original.start(0)
    twin = copy.deepcopy(original)
    twin.step(5, 1)
    assert (twin.q[0, 0], original.q[0, 0]) == (5, 0)


def test_memory_without_a_model_has_a_row_for_each_history():
    learner = Learner(Sarsa(gamma=1, alpha=1, memory=2, remember_actions=True), 2, 1)
    learner.start(1)
    learner.step(3, 0)
    learner.step(4, 0, terminated=True)
    learned = {label: q for label, q in zip(learner.rows.labels, learner.q[:, 0], strict=True) if q}
    assert learned == {((None, None), (None, 1)): 3, ((None, 1), (0, 0)): 4}
    with pytest.raises(InputError, match="memory=2 fits"):
        Learner(Sarsa(gamma=1, memory=3), 500, 2)


@pytest.mark.parametrize(
    "legal", [np.ones(2, np.int8), np.ones(4, bool), [1, 1, 0, 0], [True, True]], ids=str
)
def test_a_mask_of_the_wrong_length_is_not_taken_for_a_list_of_actions(legal):
    with pytest.raises(InputError, match="give a mask of 3 flags"):
        Learner(Sarsa(gamma=1), 2, 3).start(0, legal)


def test_a_table_that_cannot_fit_is_refused_before_it_is_made():
    with pytest.raises(InputError, match=r"would need [\d,.]+ GB"):
        Learner(Sarsa(gamma=1), 10**7, 10**7)


@pytest.mark.parametrize(
    ("states", "message"), [([0, 0.5], "state 0.5 is"), (["a", "b"], "of numbers"), ([0] * 3, "one length")]
)
def test_replay_refuses_what_is_not_a_column_of_states(states, message):
    with pytest.raises(InputError, match=message):
        Learner(Sarsa(gamma=1), 2, 2).replay(states, [0, 0], 0, 0, 0, True, False)


def test_an_action_taken_without_a_mask_keeps_its_value():
    learner = Learner(Sarsa(alpha=1, gamma=1), 1, 3)
    learner.update(0, 2, 5.0, 0, 0, legal={0})
    np.testing.assert_array_equal(learner.q, [[0, np.nan, 5]])


MACHINE = {"ok": {"run": [(1, "bad", -1)]}, "bad": {"fix": [(1, "ok", -5)], "wait": [(1, "bad", -9)]}}


@pytest.mark.parametrize("terminated", [False, True])
def test_an_update_during_an_episode_leaves_that_episode_as_it_was(terminated):
    learner = tdlab.Learner(tdlab.QLearning(alpha=1, gamma=0), 4, 1, seed=0)
    learner.start(0)
    learner.update(2, 0, 7.0, 3, terminated=terminated)
    learner.step(5.0, 1)
    learner.replay([3], 0, 2.0, 2, 0, terminated, False)
    learner.step(1.0, 0)
    assert learner.q[:, 0].tolist() == [5, 1, 7, 2]
    assert learner.episodes == 0


def test_so_too_with_continuous_observations():
    agent = tdlab.QLearning(alpha=1, gamma=0, compiled=False)
    learner = tdlab.Learner(agent, spaces.Box(0, 1, (1,)), 1, seed=0)
    learner.start([0.0])
    for _ in range(3):
        learner.update([1.0], 0, 7.0, [0.5])
    learner.step(5.0, [0.5])
    assert learner.policy().action_values([[0.0], [0.5], [1.0]])[:, 0] == pytest.approx([5, 0, 7])


@pytest.mark.parametrize("settings", [{"lam": 0.5}, {"n_step": 2}, {"memory": 2}])
def test_an_episode_that_cannot_be_picked_up_again_is_refused(settings):
    learner = tdlab.Learner(tdlab.Sarsa(gamma=1, **settings), 4, 1, compiled=False)
    learner.start(0)
    learner.update(2, 0, 0.0, 3, 0)
    with pytest.raises(InputError, match="between episodes"):
        learner.step(5.0, 1)


def test_nan_in_the_first_table_marks_an_illegal_pair():
    q = tdlab.solve(tdlab.load(MACHINE, gamma=0.9)).q
    learner = tdlab.Learner(tdlab.Sarsa(gamma=0.9, epsilon=1, initial_q=q), 2, 3, seed=0)
    assert {learner.start(0) for _ in range(50)} == {0}
    assert {learner.start(1) for _ in range(50)} == {1, 2}
    assert learner.start(1, legal={0, 2}) == 2
    assert learner.policy().act(0) == 0
    np.testing.assert_array_equal(learner.q, q)
    with pytest.raises(InputError, match="illegal"):
        learner.update(0, 1, 0.0, 1, 1)
    with pytest.raises(InputError, match="illegal"):
        learner.replay([0], 0, 0.0, 1, 0, False, False)


def test_it_starts_from_a_result_or_a_policy_in_the_users_names(tmp_path):
    result = tdlab.train(
        tdlab.load(MACHINE, gamma=0.9), tdlab.Sarsa(alpha=0.5, epsilon="linear:1:0"), steps=999
    )
    result.policy().save(tmp_path / "policy.tdlab")
    greedy = tdlab.Sarsa(gamma=0.9, epsilon=0)
    assert tdlab.Learner.starting_from(result).agent.epsilon == 0.1
    for source in (result, tmp_path / "policy.tdlab"):
        learner = tdlab.Learner.starting_from(source, greedy)
        np.testing.assert_array_equal(learner.q, result.q[0])
        assert (learner.start("ok"), learner.step(-1, "bad")) == ("run", "fix")
    with pytest.raises(InputError, match="give the agent one"):
        tdlab.Learner.starting_from(result.policy())


@pytest.mark.parametrize(
    ("problem", "settings"),
    [
        ("tiger", {"memory": 2, "remember_actions": True, "backoff": True}),
        ("tiger", {"memory_bits": 1}),
        ("mountain-car", {}),
    ],
)
def test_it_first_acts_as_the_policy_does(problem, settings):
    agent = tdlab.Sarsa(alpha=0.3, epsilon=0.5, **settings, compiled=False)
    result = tdlab.train(problem, agent, steps=400, max_steps=5, seed=0)
    policy = result.policy()
    frozen = tdlab.Sarsa(alpha=0, epsilon=0, compiled=False)
    learner, env = tdlab.Learner.starting_from(result, frozen, run=0), tdlab.to_gymnasium("mountain-car")
    if problem == "mountain-car":
        np.testing.assert_array_equal(learner.weights, policy.weights)
        assert learner.start(point := env.reset(seed=0)[0]) == policy.act(point)
    else:
        heard = policy.rows.observations[0] if "memory" in settings else policy.rows.observations[0][0]
        assert [learner.start(None), learner.step(0, heard)] == [policy.act(None), policy.act(heard)]


def test_it_keeps_to_a_policy_that_is_not_greedy_on_its_values():
    model = tdlab.load(MACHINE, gamma=0.9)
    policy = tdlab.solve(model).policy
    policy.probabilities = np.array([[1.0, 0, 0], [0, 0, 1]])
    assert tdlab.Learner.starting_from(policy, tdlab.Sarsa(gamma=0.9, epsilon=0)).start("bad") == "wait"


@pytest.mark.parametrize(
    ("space", "settings"),
    [
        (5, {"lam": 0.9, "memory": 2, "alpha": "1/n^0.7", "epsilon": "exp:1:0.9:3steps"}),
        (5, {"n_step": 3, "double": True}),
        (spaces.Box(0, 5, (1,)), {"lam": 0.9, "trace": "true-online"}),
    ],
)
def test_one_saved_midway_equals_an_unbroken_one(space, settings, tmp_path):
    def live(save_at):
        learner = tdlab.Learner(tdlab.Sarsa(gamma=0.9, **settings), space, 3, seed=0)
        rng, action, actions = np.random.default_rng(0), None, []
        for step in range(60):
            if step in save_at:
                learner.save(tmp_path / "learner.tdlab", overwrite=True)
                learner = tdlab.Learner.load(tmp_path / "learner.tdlab")
            seen, legal = rng.integers(5), {0, int(rng.integers(3))}
            if action is None:
                action = learner.start(seen, legal)
            else:
                action = learner.step(rng.normal(), seen, rng.random() < 0.1, legal=legal)
            actions.append(action)
        return actions, (learner.q if space == 5 else learner.weights).tobytes()

    assert live(range(0, 60, 7)) == live(())


def test_a_warm_start_keeps_the_critic_and_the_reward_per_step():
    job = {"steps": 100, "runs": 2, "seed": 0, "compiled": False}
    result = tdlab.train("tiny", tdlab.ActorCritic(alpha=0.3), **job)
    critic = tdlab.Learner.starting_from(result, run=1).method_state["critic"]
    assert critic.any()
    np.testing.assert_array_equal(critic, result.method_state["critic"][1])
    result = tdlab.train("access-control", tdlab.Sarsa(alpha=0.3, epsilon=0.1, average_reward=True), **job)
    gain = tdlab.Learner.starting_from(result, run=1).method_state["gain"]
    assert gain == result.method_state["gain"][1] > 0


def test_an_agent_given_to_load_can_ask_for_plain_python(tmp_path):
    agent = tdlab.Sarsa(gamma=0.9, compiled=False)
    tdlab.Learner(agent, 2, 2).save(tmp_path / "learner.tdlab")
    assert not tdlab.Learner.load(tmp_path / "learner.tdlab", agent).agent.compiled
