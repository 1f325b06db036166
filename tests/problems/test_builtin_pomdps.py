import numpy as np
import pytest

from tdlab.errors import InputError
from tdlab.exact.evaluation.evaluate import evaluate
from tdlab.exact.solving import solve
from tdlab.formats.loading import load
from tdlab.problems.builtin.pomdps import four_by_three, t_maze


@pytest.mark.parametrize(
    ("name", "sizes", "continuing", "optimum"),
    [
        ("sutton-maze", (47, 31, 4), False, -404 / 46),
        ("four-by-three", (11, 6, 4), True, 2.481436),
        ("shuttle", (8, 5, 3), True, 32.889725),
        ("tiger", (2, 2, 3), True, 200),
        ("t-maze", (18, 5, 4), False, 2.125764),
    ],
)
def test_sizes_and_fully_observed_optima(name, sizes, continuing, optimum):
    model = load(name)
    assert (model.n_states, model.n_observations, model.n_actions) == sizes
    assert model.continuing == continuing
    assert solve(model.fully_observed()).value == pytest.approx(optimum, abs=1e-6)


def test_the_fully_observed_shuttle_earns_35_in_19_steps():
    model = load("shuttle").fully_observed()
    assert evaluate(model, solve(model).policy).reward_per_step == pytest.approx(1.842105, abs=1e-6)


@pytest.mark.parametrize(
    ("name", "file", "observations"),
    [
        ("shuttle", "mhahsler+pomdp/shuttle_95.POMDP", [4, 1, 3, 0, 2]),
        ("tiger", "JuliaPOMDP+POMDPFiles.jl/tiger.numeric.pomdp", [0, 1, 2]),
        ("t-maze", "brownirl+lambda_discrepancy/tmaze5.POMDP", [4, 0, 2, 3, 1]),
    ],
)
def test_any_policy_is_worth_the_same_as_in_the_public_file(shared_pomdp, name, file, observations):
    built_in, public = load(name), load(shared_pomdp / file, first_observation=name != "tiger")
    for policy in np.random.default_rng(0).dirichlet(np.ones(public.n_actions), (5, len(observations))):
        assert evaluate(built_in, policy[observations]).value == pytest.approx(evaluate(public, policy).value)


def test_four_by_three_can_keep_to_its_rules():
    model = four_by_three(as_published=False)
    pair = model.states.index((2, 2)) * 4 + model.actions.index("east")
    landings = model.outcomes.next_state[model.outcomes.pair == pair]
    assert {model.states[state] for state in landings} == {(1, 2), (2, 2), (2, 3)}
    assert set(model.start) == {0, model.start[0]}


@pytest.mark.parametrize("length", [1, 40])
def test_the_t_maze_has_any_length(length):
    assert solve(t_maze(length).fully_observed()).value == pytest.approx(4 * 0.9 ** (length + 1))


@pytest.mark.parametrize("length", [0, 2.5, 10**12])
def test_a_bad_length_is_refused(length):
    with pytest.raises(InputError, match="length"):
        t_maze(length)
