import pytest

from tdlab import ByVisits, Constant, Exponential, InputError, Inverse, Linear, QLearning, Sarsa
from tdlab.agents.schedules import parse_schedule


@pytest.mark.parametrize(
    ("schedule", "values"),
    [
        (Constant(0.3), {0: 0.3, 1e9: 0.3}),
        (Linear(0.2, 0.1, steps=100), {0: 0.2, 25: 0.175, 100: 0.1, 500: 0.1}),
        (Exponential(1, 0.5, episodes=10, floor=0.1), {0: 1, 20: 0.25, 1000: 0.1}),
        (Inverse(1, episodes=100), {0: 1, 100: 0.5, 300: 0.25}),
        (ByVisits(power=0.5), {1: 1, 16: 0.25}),
        (ByVisits(scale=100), {1: 1, 100: 1, 400: 0.25}),
    ],
    ids=str,
)
def test_values_and_spelling(schedule, values):
    assert {time: schedule(time) for time in values} == pytest.approx(values)
    assert Sarsa(epsilon=str(schedule)) == Sarsa(epsilon=schedule)


@pytest.mark.parametrize("steps", [1, 3, 49, 2_000_000])
def test_a_linear_schedule_ends_exactly(steps):
    assert Linear(0.1, steps=steps)(steps) == 0


def test_spellings_as_people_type_them():
    assert parse_schedule("Linear:0.2:0:2e6 steps") == Linear(0.2, 0, steps=2_000_000)
    assert parse_schedule("exp:1:0.99:episode:0.01") == Exponential(1, 0.99, episodes=1, floor=0.01)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("fast", "is not a schedule"),
        ("linear:0.2", "is not a schedule"),
        ("linear:0.2:0:500", "does not say what it counts"),
        ("linear:2000:0:5steps", "alpha's start is 2000"),
        ("exp:1:1.5:1steps", "factor is 1.5"),
        ("1/n^-1", "power is -1"),
        ("nan", "alpha is nan"),
    ],
)
def test_bad_spellings_name_the_cause(text, message):
    with pytest.raises(InputError, match=message):
        Sarsa(alpha=text)


def test_a_schedule_must_say_what_it_counts():
    with pytest.raises(InputError, match="steps= or episodes="):
        Inverse(1)
    with pytest.raises(InputError, match="steps= or episodes="):
        Linear(1, steps=1, episodes=1)


MET, VIOLATED, OPEN = "met", "violated", "not guaranteed"


@pytest.mark.parametrize(
    ("agent", "verdicts"),
    [
        (Sarsa(alpha=0.1, epsilon=0.1), (VIOLATED, VIOLATED, MET)),
        (Sarsa(), (VIOLATED, MET, VIOLATED)),
        (Sarsa(alpha="1/n^0.8", epsilon="100/n"), (MET, MET, MET)),
        (Sarsa(alpha="1/n^0.5", epsilon="1/n^2"), (VIOLATED, MET, VIOLATED)),
        (Sarsa(alpha="1/n^1.1", epsilon=0), (VIOLATED, MET, VIOLATED)),
        (Sarsa(alpha="inverse:1:100steps", epsilon="inverse:1:100episodes"), (OPEN, MET, OPEN)),
        (Sarsa(alpha="exp:1:0.9:1steps", epsilon="exp:1:0.9:1steps:0.01"), (VIOLATED, VIOLATED, MET)),
        (QLearning(alpha="1/n", temperature=1), (MET, VIOLATED, MET)),
        (QLearning(alpha="1/n", temperature="1/n"), (MET, MET, VIOLATED)),
    ],
    ids=repr,
)
def test_convergence_conditions(agent, verdicts):
    assert tuple(condition.verdict for condition in agent.convergence()) == verdicts
