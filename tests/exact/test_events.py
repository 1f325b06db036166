import pytest

from tdlab.errors import InputError
from tdlab.exact.evaluation.evaluate import evaluate
from tdlab.exact.events import event_chance, event_count
from tdlab.exact.solving import solve
from tdlab.formats.loading import load
from tests.exact.small_models import from_rows


def test_counts_and_chances_in_closed_form():
    model = from_rows([(0, 0, 0.2, 0, -9), (0, 0, 0.3, 0, 0), (0, 0, 0.5, None, 0)], gamma=0.5)
    slips = model.outcomes.reward == -9
    assert event_count(model, [0], slips).value == pytest.approx(0.2 / 0.5)
    assert event_chance(model, [0], slips).value == pytest.approx(0.2 / 0.7)
    assert event_chance(model, [0], slips, horizon=2).value == pytest.approx(0.2 + 0.3 * 0.2)


def test_falls_and_steps_add_up_to_the_return_on_the_cliff():
    cliff = load("cliff-walking")
    policy = solve(cliff, 0.1).policy
    falls = event_count(cliff, policy, lambda state, action, reward, next_state: reward == -100)
    evaluation = evaluate(cliff, policy)
    assert evaluation.value == pytest.approx(-evaluation.expected_steps - 99 * falls.value)


def test_a_bad_event():
    with pytest.raises(InputError, match="give 1 flags"):
        event_count(from_rows([(0, 0, 1, None, 0)]), [0], [True, False])
