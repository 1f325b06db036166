import numpy as np
import pytest

from tdlab.errors import InputError
from tdlab.formats.loading import load
from tdlab.problems.builtin.registry import BUILT_IN
from tests.problems.naive import best_value, outcomes_of


@pytest.mark.parametrize(
    ("name", "options", "epsilon", "value"),
    [
        ("tiny", {}, 0, 1.8),
        ("tiny", {}, 0.15, 0.925 * 1.77075577 + 0.075 * 1.37182112),
        ("cliff-walking", {}, 0, -13),
        ("cliff-walking", {}, 0.1, -20.70767740),
        ("cliff-walking", {"height": 7, "width": 30}, 0, -31),
        ("cliff-walking", {"height": 2, "width": 2}, 0, -1),
        ("cliff-walking", {"slip": 2 / 3}, 0, -64.70917591),
        ("windy-gridworld", {}, 0, -15),
        ("windy-gridworld", {}, 0.1, -17.04832281),
        ("windy-gridworld", {"kings_moves": True}, 0, -7),
    ],
)
def test_known_values(name, options, epsilon, value):
    assert best_value(load(name, **options), epsilon) == pytest.approx(value, abs=1e-7)


@pytest.mark.parametrize(("slip", "env_id"), [(0, "CliffWalking-v1"), (2 / 3, "CliffWalkingSlippery-v1")])
def test_the_cliff_is_gymnasiums(slip, env_id):
    ours, theirs = load("cliff-walking", slip=slip), load(env_id)
    for state in range(47):
        for number, action in enumerate(ours.actions):
            assert outcomes_of(ours, state, action) == pytest.approx(outcomes_of(theirs, state, number))
    for part in ("states", "moves", "goals", "hazards"):
        assert np.array_equal(getattr(ours.grid, part), getattr(theirs.grid, part))


def test_gusts_blow_only_where_there_is_wind():
    model = load("windy-gridworld", gusty=True)
    assert outcomes_of(model, 31, "right") == pytest.approx({(32, -1, False): 1})
    landings = {(state, -1, state == 37): 1 / 3 for state in (17, 27, 37)}
    assert outcomes_of(model, 46, "right") == pytest.approx(landings)


def test_noise_is_on_every_reward_of_tiny():
    assert load("tiny", noise=0.5).outcomes.noise.tolist() == [0.5] * 6 + [0] * 2


@pytest.mark.parametrize("name", BUILT_IN)
def test_every_built_in_has_its_name_and_a_description(name):
    assert load(name).name == name
    assert BUILT_IN[name].__doc__.splitlines()[0].endswith(".")


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("tiny", {"noise": float("nan")}, "noise is nan"),
        ("tiny", {"noise": -1}, "noise is -1"),
        ("cliff-walking", {"height": 1}, "height is 1"),
        ("cliff-walking", {"slip": 1.5}, "slip is 1.5"),
        ("cliff-walking", {"height": 10**7, "width": 10**7}, "would need .* GB.*smaller grid"),
        ("cliff-walking", {"heigth": 5}, "no option 'heigth' .did you mean 'height'"),
        ("windy-gridworld", {"gusty": "false"}, "gusty is 'false'"),
    ],
)
def test_bad_options(name, options, message):
    with pytest.raises(InputError, match=message):
        load(name, **options)
