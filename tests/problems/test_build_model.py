import numpy as np
import pytest

from tdlab.errors import InputError
from tdlab.formats.outcome_lists import from_dict
from tdlab.problems.build_model import build_model
from tdlab.problems.model import DEFAULT_MAX_STEPS
from tests.problems.naive import best_value, outcomes_of, same_table

NAN = float("nan")


def shop(**changes):
    columns = {
        "name": "shop",
        "gamma": 0.9,
        "states": ("low", "high", "closed"),
        "actions": ("wait", "order"),
        "state": [1, 0, 0, 0],
        "action": [0, 1, 1, 0],
        "next_state": [0, 1, 1, 2],
        "probability": [1, 0.25, 0.75, 1],
        "reward": [3, -1, -2, 0],
        "terminated": [False, False, False, True],
    }
    return build_model(**columns | changes)


def chain(next_state, **changes):
    states = range(len(next_state))
    return build_model(
        name="chain",
        gamma=0.5,
        states=states,
        actions=range(1),
        state=states,
        action=0,
        next_state=next_state,
        **changes,
    )


def test_the_table_is_sorted_and_keeps_outcomes_apart():
    model = shop()
    assert model.outcomes.pair.tolist() == [0, 1, 1, 2, 4, 5]
    assert model.offsets.tolist() == [0, 1, 3, 4, 4, 5, 6]
    assert model.legal.tolist() == [[True, True], [True, False], [True, True]]
    assert outcomes_of(model, "low", "order") == {("high", -1, False): 0.25, ("high", -2, False): 0.75}
    assert outcomes_of(model, "closed", "wait") == {("closed", 0, True): 1}
    assert model.reachable.tolist() == [True, True, False]


def test_rounded_probabilities_are_rescaled_once():
    model = shop(probability=[1, 0.333333, 0.666666, 1])
    assert model.outcomes.probability[1:3] == pytest.approx([1 / 3, 2 / 3], abs=1e-15)
    table = model.outcomes
    state, action = np.divmod(table.pair, 2)
    columns = {key: getattr(table, key) for key in ("next_state", "probability", "reward", "terminated")}
    assert same_table(shop(state=state, action=action, **columns), model)


def test_the_model_keeps_its_own_copy():
    reward = np.ones(2)
    model = chain([1, 0], reward=reward)
    reward[:] = 9
    assert model.outcomes.reward.tolist() == [1, 1]


def test_impossible_outcomes_are_dropped():
    assert outcomes_of(shop(probability=[1, 0, 1, 1]), "low", "order") == {("high", -2, False): 1}


def test_one_state_and_one_action():
    assert best_value(chain([0], reward=1)) == pytest.approx(2)


def test_a_terminal_start_is_worth_nothing():
    assert best_value(shop(start=2)) == 0


def test_episodes_are_cut_unless_play_can_always_come_round():
    assert (chain([1, 0]).continuing, chain([1, 0]).max_steps) == (True, None)
    assert (chain([1, 1]).continuing, chain([1, 1]).max_steps) == (True, DEFAULT_MAX_STEPS)
    assert (shop().continuing, shop().max_steps) == (False, DEFAULT_MAX_STEPS)
    assert chain([1, 0], time_limit=7).max_steps == 7
    assert chain([0, 1], terminated=[False, True]).continuing


def test_seeing_the_state_joins_outcomes_that_differed_only_in_what_was_seen():
    hidden = chain([0], observations=("a", "b"), observation=[0, 1], probability=0.5, reward=1)
    assert hidden.starts.observation.tolist() == [2]
    seen = hidden.fully_observed()
    assert same_table(seen, chain([0], reward=1))
    assert seen.fully_observed() is seen


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"probability": [1, 0.2, 0.7, 1]}, "for state 'low', action 'order' add up to 0.9, not 1"),
        ({"probability": [1, -0.5, 1.5, 1]}, "'order' is -0.5; give a number from 0 to 1.$"),
        ({"probability": [NAN, 0.5, 0.5, 1]}, "probability for state 'high', action 'wait' is nan"),
        ({"reward": [0, NAN, 0, 0]}, "reward for state 'low', action 'order' is nan"),
        ({"reward": np.inf}, "is inf"),
        ({"noise": -1}, "noise"),
        ({"terminated": False}, "leads to state 'closed', which has no actions"),
        ({"next_state": [0, 1, 1, 3]}, "next state .* is 3"),
        ({"action": [0, 2, 2, 0]}, "no action 2"),
        ({"state": [-1, 0, 0, 0]}, "no state -1"),
        ({"gamma": 1.1}, "gamma is 1.1"),
        ({"start": np.array([0.5, 0.4, 0])}, "add up to 0.9"),
        ({"start": np.array([NAN, 1, 0])}, "starting in state 'low' is nan"),
        ({"start": np.ones(1)}, "one for each of the 3 states"),
        ({"actions": ()}, "no actions"),
        ({"states": range(10**7), "actions": range(10**7)}, "would need .* GB"),
        ({"observations": ("same",), "observation": 0}, "look alike but allow different actions"),
        ({"reward": [0, 0, NAN, 0], "place": lambda entry: f"line {entry}"}, "^line 2: "),
    ],
)
def test_faults_are_named(changes, message):
    with pytest.raises(InputError, match=message):
        shop(**changes)


def ring(names, **options):
    steps = zip(names, [*names[1:], names[0]], strict=True)
    return from_dict({(name, "go"): [(1, following, 0)] for name, following in steps}, 0.9, **options)


def test_names_stay_as_typed_and_in_order():
    model = ring(["NA", "007", "café"])
    assert model.states == ("NA", "007", "café")
    assert outcomes_of(model, "café", "go") == {("NA", 0, False): 1}


def test_numbers_keep_their_order_and_the_first_listed_is_the_start():
    model = ring([2, 0, 1])
    assert (model.states, model.start.tolist()) == (range(3), [0, 0, 1])
    assert ring([5, 0, 1]).states == (5, 0, 1)


@pytest.mark.parametrize(
    ("start", "chances"),
    [
        ("b", [0, 1, 0]),
        (["a", "c"], [0.5, 0, 0.5]),
        ({"a", "c"}, [0.5, 0, 0.5]),
        ({"c": 0.75, "a": 0.25}, [0.25, 0, 0.75]),
        (np.array([0.25, 0, 0.75]), [0.25, 0, 0.75]),
    ],
)
def test_ways_to_give_a_start(start, chances):
    assert ring(["a", "b", "c"], start=start).start.tolist() == chances


@pytest.mark.parametrize(
    ("start", "message"),
    [
        (7, "start: there is no state 7"),
        ([], "start is empty"),
        ([1, 0, 0], "NumPy array"),
        ([0.2, 0.3, 0.5], "NumPy array"),
        ({0: 0.5}, "add up to 0.5"),
        ({0: NAN}, "is nan"),
    ],
)
def test_bad_starts(start, message):
    with pytest.raises(InputError, match=message):
        ring([0, 1, 2], start=start)
