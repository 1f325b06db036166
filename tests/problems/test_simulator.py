import functools
import math
import pickle
import random
import subprocess
import sys
from collections import namedtuple
from dataclasses import dataclass
from random import uniform

import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env

import tdlab
from tdlab import InputError, Simulator
from tdlab.problems.builtin import mountain_car

AGENT = tdlab.Sarsa(alpha=0.1, epsilon=0.2)
MOVES = [-1, 1]
PRICES = np.ones(4)
GENERATOR = np.random.default_rng(0)
Cart = namedtuple("Cart", "cell fuel")


def clipped(cell):
    return min(max(cell, 0), 5)


def begin(rng):
    return rng.integers(2)


def walk(cell, action, slip=0.2, *, rng):
    cell = clipped(cell + MOVES[action] * (-1 if rng.random() < slip else 1))
    return cell, -1, cell == 5


def simulator(reset=lambda: 0, step=walk, **options):
    return Simulator(
        reset, step, **{"observations": 6, "actions": 2, "gamma": 0.9, "compiled": True} | options
    )


def play(problem, actions):
    player = problem.make()
    return [player.reset(seed=0)[0], *(player.step(action)[0] for action in actions)]


@pytest.fixture(scope="module")
def corridor():
    return simulator(begin, time_limit=50)


def test_it_learns_the_values_of_the_same_problem_as_a_table(corridor):
    def outcomes(cell, action):
        ways = (0.8, clipped(cell + MOVES[action])), (0.2, clipped(cell - MOVES[action]))
        return [(chance, after, -1, after == 5) for chance, after in ways]

    model = tdlab.load({s: {a: outcomes(s, a) for a in range(2)} for s in range(6)}, 0.9, start=[0, 1])
    agent = tdlab.Sarsa(alpha=0.01, epsilon=0.2)
    q = tdlab.train(corridor, agent, steps=100_000, runs=32, seed=0).q[:, :5]
    error = q.mean(axis=0) - tdlab.solve(model, epsilon=0.2).q[:5]
    assert (np.abs(error) < 4 * q.std(axis=0) / math.sqrt(32)).all()
    played = tdlab.evaluate(corridor, lambda cell: 1, seed=0)
    assert abs(played.value - tdlab.solve(model).value) < 4 * played.discounted_returns.std() / math.sqrt(
        1000
    )


def test_a_run_depends_on_its_seed_and_number_alone(corridor):
    few = tdlab.train(corridor, AGENT, steps=500, runs=2, seed=1, threads=1)
    many = tdlab.train(corridor, AGENT, steps=500, runs=11, seed=1, threads=2)
    assert (few.q == many.q[:2]).all()
    assert (few.q[0] != few.q[1]).any()


def test_it_resumes_from_a_file_bit_for_bit(corridor, tmp_path):
    tdlab.train(corridor, AGENT, steps=333, runs=5, seed=1).save(path := tmp_path / "part.tdlab")
    with pytest.raises(InputError, match="give the problem again"):
        tdlab.resume(path, steps=1000)
    resumed = tdlab.resume(path, steps=1000, problem=corridor)
    assert (resumed.q == tdlab.train(corridor, AGENT, steps=1000, runs=5, seed=1).q).all()


def test_it_loads_from_a_file_and_pickles_to_another_process(tmp_path):
    (tmp_path / "physics.py").write_text("def moved(cell, action):\n    return (cell + action) % 6\n")
    (tmp_path / "ring.py").write_text(
        "import physics, tdlab\n"
        "def step(cell, action, rng):\n    return physics.moved(cell, action), rng.normal(cell), cell == 4\n"
        "Ring = tdlab.Simulator(lambda: 0, step, observations=6, actions=2, gamma=0.9)\n"
    )
    ring = tdlab.load(f"{tmp_path}/ring.py:Ring", gamma=0.5)
    assert pickle.loads(pickle.dumps(ring)).gamma == 0.5
    code = (
        "import pickle, sys, tdlab; problem, agent = pickle.load(sys.stdin.buffer); "
        "print(tdlab.train(problem, agent, steps=99, seed=0).q.sum())"
    )
    printed = subprocess.check_output([sys.executable, "-c", code], input=pickle.dumps((ring, AGENT)))
    assert float(printed) == tdlab.train(ring, AGENT, steps=99, seed=0).q.sum() != 0


def test_it_passes_gymnasiums_checks(corridor):
    check_env(tdlab.to_gymnasium(corridor), skip_render_check=True)


def test_tuples_names_and_a_sensor():
    def drive(cart, action):
        return Cart(cart.cell + (action == "go"), cart.fuel - 0.5), 0.0, cart.fuel < 0

    problem = simulator(
        lambda: Cart(0, 1),
        drive,
        observe=lambda cart: (cart.cell, math.floor(2 * cart.fuel)),
        observations=[9, range(-2, 3)],
        actions=["wait", "go"],
    )
    assert play(problem, ["go", "wait", "go"]) == [(0, 2), (1, 1), (1, 0), (2, -1)]
    check_env(tdlab.to_gymnasium(problem), skip_render_check=True)


def test_an_array_of_whole_numbers_widens_to_what_step_makes_of_it():
    problem = simulator(
        lambda: np.array([0, 1]),
        lambda state, push: (state + np.array(push), state.sum(), False),
        observations=[(0, 99), (-math.inf, math.inf)],
        actions=[(0.25, 0), (0, -2)],
    )
    assert np.array(play(problem, [(0.25, 0), (0, -2)])).tolist() == [[0, 1], [0.25, 1], [0.25, -1]]


def test_the_last_observation_may_lie_outside():
    assert play(simulator(step=lambda cell, move: (cell + move, 0, cell + move > 5), actions=[7]), [7]) == [
        0,
        5,
    ]


def test_random_numbers_have_their_distributions():
    def draws(state, action, rng):
        return (rng.random(), rng.uniform(2, 4), rng.normal(1, scale=3), rng.integers(-1, 2)), 0, False

    problem = simulator(lambda: (0, 0, 0, 0), draws, observations=[(-math.inf, math.inf)] * 4)
    numbers = np.array(play(problem, [0] * 4000)[1:])
    spread = np.sqrt([1 / 12, 1 / 3, 9, 2 / 3])
    assert (np.abs(numbers.mean(axis=0) - [0.5, 3, 1, 0]) < 4 * spread / math.sqrt(4000)).all()
    assert (np.abs(numbers.std(axis=0) / spread - 1) < 4 / math.sqrt(2 * 4000)).all()
    assert set(numbers[:, 3]) == {-1, 0, 1}


@dataclass
class Shop:
    room: int = 5
    demand: float = 0.0

    @property
    def rent(self):
        return self.room / 2

    def sold(self, stock, rng):
        return min(stock, rng.poisson(self.demand))


COSTS = {"order": [0, 2.5, 4], "holding": 1, "name": "shop"}
ORDERS = {"none": 0, "one": 1, "two": 2}


def test_parameters_in_dicts_dataclasses_and_partials():
    def trade(shop, stock, action, rng, costs):
        stock = np.clip(stock + ORDERS[action] - shop.sold(stock, rng), 0, shop.room)
        return stock, -costs["order"][ORDERS[action]] - shop.rent - costs.get("tax", 0.25), False

    shop = Shop(room=4)
    player = simulator(step=functools.partial(trade, shop, costs=COSTS), actions=list(ORDERS)).make()
    shop.room = 1  # too late
    player.reset()
    assert [player.step(action)[:2] for action in ("one", "two", "two", "none")] == [
        (1, -4.75),
        (3, -6.25),
        (4, -6.25),
        (4, -2.25),
    ]


def noisy():
    return np.random.rand()  # noqa: NPY002


@pytest.mark.parametrize(
    "step",
    [
        lambda cell, action: (cell, random.random(), False),
        lambda cell, action: (cell, uniform(0, 1), False),
        lambda cell, action: (cell, GENERATOR.random(), False),
        lambda cell, action: (cell, noisy(), False),
        lambda cell, action: (cell, sum([np.random.normal() for _ in range(2)]), False),  # noqa: NPY002
    ],
)
def test_other_random_numbers_are_refused(step):
    with pytest.raises(InputError, match=r"test_simulator.py, line \d+ .* add a parameter named rng"):
        simulator(step=step)


def with_an_object(cell):
    text = object()
    return cell, text


def forever(cell):
    return forever(cell)


def counting(cell, action):
    global CALLS
    CALLS = cell


def sometimes_nothing(cell, action):
    if action:
        return cell, 0, False
    return None


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"step": lambda s, a: with_an_object(s)}, r"line \d+ \(`text = object\(\)`\)"),
        ({"step": lambda s, a: (s, mountain_car.Simulator, False)}, "cannot be compiled"),
        ({"step": lambda s, a, rng: (s, rng.zipf(2), False)}, "zipf"),
        ({"step": lambda s, a: forever(s)}, "calls itself"),
        ({"step": sometimes_nothing}, "from every branch"),
        ({"step": lambda s, a: (s, 0, False, False, 0)}, r"\(next state, reward, terminated\)"),
        ({"step": lambda s, a: ((s, s), 0, False)}, "a next state of the form of 0"),
        ({"step": lambda s, a: (s, "good", False)}, "a number as the reward"),
        ({"step": lambda s: s}, r"write step\(state, action\)"),
        ({"step": lambda s, a: (s, 2**-a, False)}, r"Python would go on .* negative power"),
        ({"observe": lambda s: int(2 ** -(s + 1))}, "negative power"),
        ({"step": lambda s, a: (s, (PRICES[0] > 0) + (PRICES[1] > 0), False)}, "True in NumPy"),
        ({"step": lambda s, a: (s, np.float32(1e8) + 1.0 - 1e8, False)}, r"0.0, False\) in Python"),
        ({"step": lambda s, a: (s, missing, False)}, r"line \d+ .* uses missing"),  # noqa: F821
        ({"step": counting}, r"`CALLS = cell`\) changes a global"),
        ({"step": 3}, "give a function"),
        ({"reset": lambda: [0, 1]}, "a tuple of numbers"),
        ({"reset": lambda: 1 // (MOVES[1] - 1)}, "ZeroDivisionError at test_simulator.py"),
        ({"observe": lambda s: (s, s)}, r"observation \(0, 0\)"),
        ({"observations": [(1, 0)]}, "observations is"),
        ({"observations": [10**4] * 3}, "1,000,000,000,000 rows"),
        ({"actions": ["a", 1]}, "actions is"),
        ({"actions": 0}, "actions is 0"),
        ({"gamma": 2}, "gamma is 2"),
    ],
)
def test_what_cannot_work_is_refused_at_once(options, message):
    with pytest.raises(InputError, match=message):
        simulator(**options)


def faulty(state, fault, rng):
    """Goes wrong by chance, and only after the trial that making a simulator includes."""
    age, cell, level = state[0] + 1, 0, 0.0
    fault *= age > 200 and rng.random() < 0.01
    reward = PRICES[age] if fault == 1 else 1 / (fault - 2)
    if fault == 3:
        raise ValueError("out of stock")
    reward = math.inf if fault == 4 else reward
    cell = 6 if fault == 5 else cell
    level = math.nan if fault == 6 else level
    return (2**60 if fault == 7 else age, cell, level), reward, False


@pytest.fixture(scope="module")
def faults():
    return simulator(lambda: (0, 0, 0), faulty, observe=lambda state: state[1], actions=8)


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        (1, r"faulty\(\(\d+, 0, 0.0\), 1\) raised IndexError at test_simulator.py, line \d+"),
        (2, "ZeroDivisionError"),
        (3, "out of stock"),
        (4, "gave the reward inf"),
        (5, r"gave the observation 6, but observations are whole numbers in \(0 to 5\)"),
        (6, r"gave the state \(\d+, 0, nan\)"),
        (7, r"under 2\*\*53"),
    ],
)
def test_a_fault_at_run_time_is_explained(faults, fault, message):
    with pytest.raises(InputError, match=message):
        play(faults, [fault] * 5000)


def test_a_fault_stops_training():
    def fragile(cell, action, rng):
        return cell, 1 / rng.integers(100_000), False

    with pytest.raises(InputError, match="ZeroDivisionError"):
        tdlab.train(simulator(step=fragile), AGENT, steps=10**12, runs=9, seed=0)


def test_a_state_out_of_range_names_the_step_that_gave_it():
    def rise(cell, action):
        return cell + 1, 0, False

    with pytest.raises(InputError, match=r"rise\(5, \d\), defined at test_simulator.py.* the observation 6"):
        play(simulator(step=rise), [0] * 9)
