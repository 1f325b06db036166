from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import tdlab
from tdlab import InputError, Sarsa
from tdlab.learning.offline.learn_from_log import learn_from_log
from tests.learning.logs import admission, long_runs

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
    """The value of the log's own frequencies."""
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
def test_the_estimate_is_the_exact_value_of_the_frequencies(name, gamma):
    model = tdlab.load(name, gamma).fully_observed()
    log = record(model, tdlab.solve(model, epsilon=0.3).policy.probabilities, 5_000)
    log = log[log.terminated | log.next_state.isin(log.state)]
    assert learn_from_log(log, gamma).value == pytest.approx(exact_on_frequencies(log, gamma), rel=1e-9)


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


def test_what_cannot_be_valued_is_refused(tiny_log):
    endless = pd.DataFrame({"state": [0, 1] * 9, "action": 0, "reward": 1})
    for log, options, message in [
        (tiny_log, {"gamma": None}, "has no discount"),
        (tiny_log, {"start": 3}, "no step from the start state 3"),
        (tiny_log, {"agent": tdlab.QLearning()}, "Q-learning does not value"),
        (tiny_log, {"passes": 3}, "passes goes with an agent"),
        (tiny_log.drop(columns="terminated"), {}, "really ended or were only cut off"),
        (tiny_log.drop(columns=["terminated", "episode"]), {}, "state 3 is entered .* never left"),
        (tiny_log, {"policy": {0: 0}}, "gives no action for"),
        (tiny_log, {"policy": TINY_POLICY[:2]}, "gives no action for state 2"),
        (tiny_log.assign(propensity=0), {}, "the propensity is 0"),
        (endless, {"gamma": 1}, "add up for ever"),
        (endless.assign(state=range(18)), {}, "hardly ever comes back"),
    ]:
        with pytest.raises(InputError, match=message):
            learn_from_log(log, **{"gamma": 0.9} | options)


def test_a_candidate_gets_the_exact_value_on_the_logs_model(tiny_log, tmp_path):
    best = tdlab.solve("tiny").policy
    (tmp_path / "rule.csv").write_text("state,action\n9,0\n*,1\n")
    best.export(tmp_path / "best.json")
    forms = [best, best.probabilities, [1, 1, 1], lambda state: 1, {0: 1, 1: {0: 0.5, 1: 0.5}, 2: 1}]
    forms += [pd.Series({2: 1, 1: 0, 0: 1}), lambda state: (0, 1), tdlab.solve("tiny")]
    for form in *forms, tmp_path / "rule.csv", tmp_path / "best.json", best.table():
        estimate = learn_from_log(tiny_log, 0.9, policy=form)
        assert estimate.value == pytest.approx(1.8)
        assert estimate.interval[0] <= 1.8 <= estimate.interval[1] < estimate.interval[0] + 0.01
        assert estimate.gain == pytest.approx(1.8 - learn_from_log(tiny_log, 0.9).value)
        assert repr(estimate).startswith("The candidate is better than the log's by")
    assert repr(learn_from_log(tiny_log, 0.9, policy=lambda state: 0)).startswith("The candidate is worse")


@pytest.mark.parametrize("untried", ["stay", "new"])
def test_an_untried_pair_widens_the_interval_to_all_that_it_could_be_worth(untried):
    steps = [("a", "go", 0, False), ("b", "go", 1, True), ("a", "stay", 0, True)] * 300
    log = pd.DataFrame(steps, columns=["state", "action", "reward", "terminated"])
    estimate = learn_from_log(log, 1, policy={"a": "go", "b": {"go": 0.7, untried: 0.3}})
    assert estimate.interval == pytest.approx((0.7, 1), abs=0.01)
    assert estimate.beyond[0][2] == pytest.approx(0.3)
    assert f"('b', '{untried}')" in estimate.notes[0]


def test_a_candidate_chosen_from_the_same_scarce_data_is_not_believed():
    generator = np.random.default_rng(0)
    state, action = np.divmod(np.arange(6000) % 3000, 10)
    log = pd.DataFrame({"state": state, "action": action, "reward": generator.normal(size=6000), "done": 1})
    luckiest = log.groupby(["state", "action"]).reward.mean().unstack().idxmax(axis=1).to_dict()
    estimate = learn_from_log(log, 1, policy=luckiest, enough=3)
    assert estimate.value > 1
    assert np.ptp(estimate.interval) > 1.2
    assert learn_from_log(log, 1).improve().gain == pytest.approx(0, abs=1e-12)


def test_intervals_and_improvement_on_an_admission_queue():
    model, mix = tdlab.load(admission(), 0.99), np.tile([0.2, 0.5, 0.3], (9, 1))
    best, own = tdlab.solve(model), tdlab.evaluate(model, mix).value
    assert (own, best.value) == pytest.approx((214.4, 264.35), abs=0.03)
    covered, widths, improved = np.zeros(4), [], []
    for log in long_runs(*admission(), mix[0], 20_000, 100):
        estimate, candidate = learn_from_log(log, 0.99), learn_from_log(log, 0.99, policy=best.policy)
        better = estimate.improve()
        improved.append(tdlab.evaluate(model, better.policy()).value)
        intervals = np.array([estimate.interval, candidate.interval, better.interval, better.gain_interval])
        truths = own, best.value, improved[-1], improved[-1] - own
        covered += (intervals[:, 0] <= truths) & (truths <= intervals[:, 1])
        widths.append(np.ptp(candidate.interval) / 2)
        assert "Markov" not in repr(estimate)
    assert covered.min() >= 90
    assert np.median(widths) < 15
    assert np.median(improved) >= 260
    assert min(improved) > own
    assert repr(better).startswith("The new policy is better than the log's by")


def test_a_short_log_with_a_rare_reward_is_not_too_sure():
    """The third that is held out often has no success at all."""
    generator, covered = np.random.default_rng(0), 0
    for _ in range(60):
        log = pd.DataFrame({"s": 0, "a": 0, "r": 1 * (generator.random(60) < 0.08), "done": 1})
        low, high = learn_from_log(log, 1).improve().interval
        covered += low <= 0.08 <= high
    assert covered >= 54  # by the held-out steps alone, about 49
    assert learn_from_log(log[:1], 1).interval == (-np.inf, np.inf)


def test_an_improvement_on_noise_is_not_claimed():
    """Every action is alike, so an estimate from the data that chose the policy would always show a gain."""
    generator, gains, claims = np.random.default_rng(0), [], 0
    for _ in range(40):
        state, action = generator.integers(10, size=6000), generator.integers(10, size=6000)
        log = pd.DataFrame({"s": state, "a": action, "r": generator.normal(size=6000), "done": 1})
        better = learn_from_log(log, 1).improve()
        gains.append(better.gain)
        claims += "cannot tell" not in repr(better)
    assert abs(np.mean(gains)) < 3 * np.std(gains) / 40**0.5
    assert claims <= 6  # two are expected, with a deviation of 1.4


@pytest.mark.parametrize("grouped_by", ["episode", "machine", None])
def test_the_interval_allows_for_steps_that_depend_on_one_another(grouped_by):
    """The reward drifts unseen, and is the same for 50 steps at a time. Its mean is 0."""
    generator, covered = np.random.default_rng(0), 0
    for _ in range(60):
        log = pd.DataFrame({"state": 0, "action": 0, "reward": generator.normal(size=60).repeat(50)})
        if grouped_by:
            log = log.assign(**{grouped_by: np.arange(3000) // 50}, terminated=False)
        low, high = learn_from_log(log, 0.5).interval
        covered += low <= 0 <= high
    assert covered >= 52  # 57 are expected, with a deviation of 1.7; independent steps would give 13


def test_a_state_that_is_not_markov_is_pointed_out_and_memory_mends_it():
    cue = np.random.default_rng(0).choice(["left", "right"], 600)
    turn = np.random.default_rng(1).choice(["left", "right"], 600)
    steps = [
        step for c, t in zip(cue, turn, strict=True) for step in [(c, "go", 0, 0), ("T", t, int(c == t), 1)]
    ]
    log = pd.DataFrame(steps, columns=["state", "action", "reward", "done"])
    assert "not Markov" in learn_from_log(log, 1).notes[-1]
    for remember_actions in False, True:
        estimate = learn_from_log(log, 1, memory=2, remember_actions=remember_actions)
        assert "Markov" not in repr(estimate)
        better = estimate.improve()
        assert better.value == pytest.approx(1)
        for side in "left", "right":
            policy = better.policy()
            assert [policy.act(side), policy.act("T")] == ["go", side]
        assert learn_from_log(log, 1, policy=policy).value == pytest.approx(1)
    always_left = {"left": "go", "right": "go", "T": "left"}
    assert learn_from_log(log, 1, policy=always_left, memory=2, start="left").value == pytest.approx(1)


@pytest.mark.parametrize("episodic", [True, False])
def test_propensities_show_up_a_confounder(episodic):
    """The sick are treated more often, and treatment does nothing. The log does not say who is sick."""
    generator = np.random.default_rng(0)
    sick = generator.random(4000) < 0.5
    treats = np.where(sick, 0.8, 0.2)
    treated = generator.random(4000) < treats
    log = pd.DataFrame({"state": 0, "action": 1 * treated, "reward": 1.0 * ~sick, "terminated": episodic})
    truth, options = (0.5 if episodic else 1), {"gamma": 0.5, "policy": lambda state: 1}
    estimate = learn_from_log(log.assign(propensity=np.where(treated, treats, 1 - treats)), **options)
    assert estimate.interval[1] < estimate.cross_check[1][0] <= truth <= estimate.cross_check[1][1]
    assert "The propensities give another value" in estimate.notes[0]
    assert "propensities" not in repr(learn_from_log(log.assign(propensity=0.5), **options))


def test_the_improved_policy_on_icu_sepsis_is_safe_and_honestly_valued():
    if (package := find_spec("icu_sepsis")) is None:
        pytest.skip("icu-sepsis is not installed")
    data = np.load(Path(package.origin).parent / "envs" / "assets" / "dynamics.npz")
    transitions, rewards, start, clinicians = (data[k] for k in ("tx_mat", "r_mat", "d_0", "expert_policy"))
    generator, steps, endings = np.random.default_rng(0), [], 713

    def draw(rows):
        return (rows.cumsum(axis=1)[:, :-1] < generator.random((len(rows), 1))).sum(axis=1)

    episode, state = np.arange(10_000), generator.choice(len(start), 10_000, p=start)
    while len(state):
        action = draw(clinicians[state])
        reached = draw(transitions[state, action])
        done, reward = reached >= endings, rewards[state, action, reached]
        steps.append(pd.DataFrame({"episode": episode, "s": state, "a": action, "r": reward, "done": done}))
        episode, state = episode[~done], reached[~done]
    better = learn_from_log(pd.concat(steps), 1).improve()

    policy = np.full(clinicians.shape, 1 / 25)
    policy[list(better.rows.observations)] = better.probabilities
    chain = np.einsum("sa,sat->st", policy, transitions)[:endings, :endings]
    paid = np.einsum("sa,sat->s", policy, transitions * rewards)[:endings]
    truth = start[:endings] @ np.linalg.solve(np.eye(endings) - chain, paid)
    assert truth >= 0.777
    assert better.interval[0] <= truth <= better.interval[1]
