import numpy as np
import pandas as pd
import pytest

import tdlab
from tdlab import InputError, Sarsa
from tdlab.learning.offline import batch_td
from tdlab.learning.offline.learn_from_log import learn_from_log

COLUMNS = ["episode", "state", "action", "reward", "next_state", "terminated", "truncated"]


def record(model, policy, steps, cut=None, seed=0):
    """A log of `policy`, sampled without the library's own sampler."""
    generator, table, rows, episode, length = np.random.default_rng(seed), model.outcomes, [], 0, 0
    state = first = int(model.start.argmax())
    choices, offsets = policy.cumsum(axis=1), model.offsets
    for for_action, for_outcome in generator.random((steps, 2)):
        action = int(choices[state].searchsorted(for_action))
        low, high = offsets[state * model.n_actions + action :][:2]
        outcome = low + table.probability[low:high].cumsum().searchsorted(for_outcome)
        length += 1
        ended, reached = table.terminated[outcome], int(table.next_state[outcome])
        rows.append((episode, state, action, table.reward[outcome], reached, ended, length == cut))
        state, episode, length = (
            (first, episode + 1, 0) if ended or length == cut else (reached, episode, length)
        )
    return pd.DataFrame(rows, columns=COLUMNS)


def exact_on_frequencies(log, gamma, start=None):
    """The value of the log's own frequencies, which replaying tends to."""
    outcomes = log.assign(probability=1 / log.groupby(["state", "action"]).reward.transform("size"))
    model = tdlab.load(outcomes.drop(columns=["episode", "truncated"]), gamma, start=start)
    counts = pd.crosstab(log.state, log.action).reindex(list(model.states), fill_value=1)[list(model.actions)]
    return tdlab.evaluate(model, counts.div(counts.sum(axis=1), axis=0).to_numpy()).value


TINY_POLICY = np.array([[0.3, 0.7], [0.5, 0.5], [0.6, 0.4], [0.5, 0.5]])


@pytest.fixture(scope="module")
def tiny_log():
    return record(tdlab.load("tiny"), TINY_POLICY, 20_000, cut=6)


@pytest.mark.parametrize(
    "reshape",
    [
        lambda log: log,
        lambda log: log.drop(columns="episode"),
        lambda log: log.drop(columns="truncated"),
        lambda log: log.drop(columns=["episode", "truncated"]),
        lambda log: log.iloc[np.argsort(log.groupby("episode").cumcount().to_numpy(), kind="stable")],
        lambda log: log.drop(index=log.index[::50]).drop(columns="episode"),
    ],
    ids=["whole", "flags", "episodes", "chain only", "interleaved", "rows lost"],
)
def test_a_cut_is_not_an_ending_however_it_is_shown(tiny_log, reshape):
    truth = tdlab.evaluate("tiny", TINY_POLICY)
    estimate = learn_from_log(reshape(tiny_log), 0.9)
    # Returns lie in [0, 1.8], so their deviation is under 0.9, and there are over 4,000 episodes.
    assert estimate.value == pytest.approx(truth.value, abs=3 * 0.9 / 4000**0.5)
    assert estimate.value == pytest.approx(
        exact_on_frequencies(reshape(tiny_log).assign(episode=0, truncated=0), 0.9, start=0), abs=0.01
    )
    assert not estimate.scarce.any()


@pytest.mark.parametrize(
    ("name", "gamma"), [("cliff-walking", 1), ("four-by-three", 0.99), ("FrozenLake-v1", 0.99)]
)
def test_replay_settles_on_the_exact_value_of_the_frequencies(name, gamma):
    model = tdlab.load(name, gamma).fully_observed()
    log = record(model, tdlab.solve(model, epsilon=0.3).policy.probabilities, 20_000)
    log = log[log.terminated | log.next_state.isin(log.state)]
    assert learn_from_log(log, gamma).value == pytest.approx(exact_on_frequencies(log, gamma), rel=0.005)


def test_an_agent_replays_with_just_its_settings(tiny_log):
    log, q = tiny_log[: tiny_log.truncated.argmax()].query("episode < episode.max()"), np.zeros((4, 2))
    for _ in range(2):
        for step, next_action in zip(log.itertuples(), np.roll(log.action, -1), strict=True):
            future = 0 if step.terminated else 0.9 * q[step.next_state, next_action]
            q[step.state, step.action] += 0.5 * (step.reward + future - q[step.state, step.action])
    table = learn_from_log(log, 0.9, agent=Sarsa(alpha=0.5), passes=2).table().dropna()
    assert len(table) >= 3
    assert table.q.tolist() == pytest.approx(
        [q[pair] for pair in zip(table.state, table.action, strict=True)]
    )


def test_a_file_without_next_states_and_its_scarce_pairs(tmp_path):
    days = "low;order;2,5;\nhigh;wait;0;yes\n" * 40 + "low;wait;1;\nodd;wait;9;\n"
    (tmp_path / "log.csv").write_text("Shop log\nState;Action;Cost;Done\n" + days)
    estimate = learn_from_log(tmp_path / "log.csv", 0.5, enough=40)
    assert estimate.value == pytest.approx(-2.5)
    assert estimate.table().query("scarce")[["state", "action"]].to_numpy().tolist() == [
        ["low", "wait"],
        ["high", "order"],
    ]
    assert "comes after them: 2." in repr(estimate)
    assert "never tried, which have no value (2): ('low', 'wait'), ('high', 'order')" in repr(estimate)
    assert estimate.policy().act("low") == "order"
    assert "fewer than 41 steps" in repr(learn_from_log(tmp_path / "log.csv", 0.5, enough=41))


def test_shuffled_steps_have_values_but_no_start(tiny_log):
    shuffled = tiny_log.drop(columns="episode").sample(frac=1, random_state=0)
    assert np.isnan(learn_from_log(shuffled, 0.9).value)
    assert learn_from_log(shuffled, 0.9, start=0).value == pytest.approx(
        learn_from_log(tiny_log, 0.9).value, abs=0.002
    )


def test_what_cannot_be_valued_is_refused(tiny_log, monkeypatch):
    endless = pd.DataFrame({"state": [0, 1] * 9, "action": 0, "reward": 1})
    for log, options, message in [
        (tiny_log, {"gamma": None}, "has no discount"),
        (tiny_log, {"start": 3}, "no step from the start state 3"),
        (tiny_log, {"agent": tdlab.QLearning()}, "Q-learning does not value"),
        (tiny_log, {"passes": 3}, "passes goes with an agent"),
        (tiny_log.drop(columns="terminated"), {}, "really ended or were only cut off"),
        (tiny_log.drop(columns=["terminated", "episode"]), {}, "state 3 is entered .* never left"),
        (endless, {"gamma": 1}, "add up for ever"),
        (endless.assign(state=range(18)), {}, "hardly ever comes back"),
    ]:
        with pytest.raises(InputError, match=message):
            learn_from_log(log, **{"gamma": 0.9} | options)
    monkeypatch.setattr(batch_td, "MOST_REPLAYED", 10**6)
    with pytest.raises(InputError, match="still moving"):
        learn_from_log(endless, 1 - 1e-9)
