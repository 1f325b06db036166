import json

import numpy as np
import pytest

import tdlab


@pytest.fixture(scope="module")
def solved():
    return tdlab.solve("tiger", memory="belief")


@pytest.fixture
def policy(solved):
    solved.policy.reset()
    return solved.policy


def test_it_counts_growls_by_bayes_rule(policy):
    assert policy.belief is None
    heard = [None, "hear left", "hear right", "hear left", "hear left"]
    assert [policy.act(one) for one in heard] == ["listen"] * 4 + ["open right"]
    assert policy.belief[0] == pytest.approx(0.85**2 / (0.85**2 + 0.15**2))
    assert policy.act("hear left") == "listen"
    assert policy.belief == pytest.approx([0.5, 0.5])


def test_a_mask_is_kept_to(policy):
    assert policy.act(None, legal={"open left"}) == "open left"


def test_an_observation_that_the_belief_rules_out():
    policy = tdlab.solve("t-maze", memory="belief").policy
    assert policy.act("sign north") == "east"
    with pytest.raises(tdlab.InputError, match="rules out observation 'junction'"):
        policy.act("junction", unvisited="raise")
    assert policy.act("junction") in ("north", "south")
    assert sorted(policy.belief)[-2:] == [0.5, 0.5]
    assert policy.act("sign south", unvisited=lambda _: "west") == "west"


def test_a_saved_policy_is_the_same(solved, policy, tmp_path):
    policy.save(tmp_path / "tiger.tdlab")
    assert tdlab.Policy.load(tmp_path / "tiger.tdlab").to_json() == policy.to_json()
    assert tdlab.evaluate("tiger", tmp_path / "tiger.tdlab").value == pytest.approx(solved.value)


@pytest.mark.parametrize("name", ["tiger", "t-maze"])
def test_the_exported_files_alone_earn_the_value(name, tmp_path):
    model = tdlab.load(name)
    found = tdlab.solve(model, memory="belief")
    found.policy.export(tmp_path / "best.alpha")
    entries = [entry.split() for entry in (tmp_path / "best.alpha").read_text().strip().split("\n\n")]
    actions, vectors = [int(entry[0]) for entry in entries], np.array(entries, float)[:, 1:]
    update = {name: np.array(column) for name, column in json.loads(found.policy.to_json())["update"].items()}
    rewards = np.bincount(model.outcomes.pair, model.outcomes.probability * model.outcomes.reward)

    def following(belief, action):
        joint = np.zeros((model.n_observations + 1, model.n_states))
        flow = (update["action"] == action) * update["probability"] * belief[update["state"]]
        np.add.at(joint, (update["observation"], update["next_state"]), flow)
        return [row for row in joint if row.any()]

    beliefs, total = following(np.eye(model.n_states)[0], -1), 0
    for step in range(300):
        merged = {}
        for belief in beliefs:
            action = actions[(vectors @ belief).argmax()]
            total += model.gamma**step * belief @ rewards[action :: model.n_actions]
            for row in following(belief, action):
                key = (row / row.sum()).round(9).tobytes()
                merged[key] = merged.get(key, 0) + row
        beliefs = merged.values()
    assert total == pytest.approx(found.value, abs=1e-4)
    assert found.policy.to_csv().startswith("action,")


def test_it_is_scored_on_another_model_with_the_same_names(policy):
    # With perfect hearing it still listens twice, and then always wins.
    value = tdlab.evaluate(tdlab.load("tiger", accuracy=1), policy).value
    assert value == pytest.approx((-1 - 0.95 + 10 * 0.95**2) / (1 - 0.95**3))
    with pytest.raises(tdlab.InputError, match="does not fit shuttle"):
        tdlab.evaluate("shuttle", policy)


@pytest.mark.parametrize("name", ["tiger", "sutton-maze"])
def test_too_many_beliefs_are_sampled(monkeypatch, name):
    found = tdlab.solve(name, memory="belief")
    monkeypatch.setattr("tdlab.exact.pomdp.belief.unrolling.MAX_BELIEFS", 3)
    played = tdlab.evaluate(name, found.policy, episodes=4000, seed=0)
    assert played.value == pytest.approx(found.value, abs=4 * played.discounted_returns.std() / 4000**0.5)
    assert not played.cut.any()
    with pytest.raises(tdlab.InputError, match="more than 3 beliefs"):
        tdlab.evaluate(name, found.policy, exact=True)
