import math
from dataclasses import replace

import pytest

from tdlab.errors import InputError
from tdlab.exact.pomdp.diagnose import diagnose
from tdlab.exact.pomdp.policy_search import best_deterministic
from tdlab.problems.builtin.mdps import cliff_walking
from tdlab.problems.builtin.pomdps import shuttle, t_maze, tiger
from tdlab.problems.observation_models import observe


def test_the_shuttle_needs_memory_3():
    report = diagnose(shuttle())
    assert [best.memory for best in report.best] == [1, 2, 3]
    assert all(best.proved for best in report.best)
    assert report.best[0].value == pytest.approx(18.923360)
    assert report.best[2].value == pytest.approx(report.full_state_value) == pytest.approx(32.889725)
    assert report.conflicts[0].observation == "nothing"
    assert report.discrepancy.size == pytest.approx(2.724894)
    assert report.advice.endswith("memory 3 wins back all of that: use memory 3.")


def test_the_t_maze_needs_a_memory_that_reaches_the_sign():
    assert "memory up to 3 wins none of that back" in diagnose(t_maze(2)).advice
    assert diagnose(t_maze(2), memory=5).advice.endswith("use memory 4.")


def test_harmless_aliasing_and_no_aliasing():
    assert diagnose(observe(cliff_walking(), "walls")).advice.startswith("Aliasing costs nothing")
    report = diagnose(cliff_walking())
    assert (report.best, report.conflicts, report.full_state_value) == ((), (), -13)
    assert report.advice.startswith("Nothing is hidden")


def test_an_infinite_optimum_asks_for_a_discount():
    assert "+inf" in diagnose(replace(tiger(), gamma=1.0), memory=1).advice


def test_remembered_actions_are_not_called_memoryless():
    advice = diagnose(tiger(), memory=2, remember_actions=True, seconds=0).advice
    assert "memory 1 and the last action" in advice
    assert "memoryless" not in advice


def test_a_given_policy_sets_the_discrepancy():
    model = t_maze(1)
    report = diagnose(model, best_deterministic(model, memory=3).policy, memory=1)
    assert (report.discrepancy.size, report.uniform) == (0, False)


def test_a_memory_that_does_not_fit_is_left_out(monkeypatch):
    monkeypatch.setattr("tdlab.exact.pomdp.histories.MAX_HISTORIES", 20)
    report = diagnose(shuttle())
    assert len(report.best) == 2
    assert report.notes == ("Memory 3 has too many histories to search.",)


@pytest.mark.parametrize("options", [{"memory": 0}, {"seconds": -1}, {"policy": [[1.0]]}])
def test_bad_options_are_refused(options):
    with pytest.raises(InputError, match=next(iter(options))):
        diagnose(tiger(), **options)


@pytest.mark.parametrize(
    ("ranges", "harm", "remedy"),
    [
        ([(4, 4), (7, 7), (7.1, 7.1)], "policy 6 in value, and memory 2 wins back about 50%", "use memory 2"),
        ([(4, 4), (4, 4), (7, 9)], "the best found with memory 3 wins back about 50%", "use memory 3"),
        ([(4, 4), (4, 4), (4, 9)], "found nothing better", "try more seconds"),
        ([(4, 4), (4, 4), (4.3, 9)], "about 5%", "try more seconds, more memory"),
        ([(4, 4), (9.99, 9.99)], "about 99%", "use memory 2"),
        ([(4, 8), (7, 10)], "policy 2 to 6", "try memory 2"),
        ([(4, 6), (7, 10)], "policy 4 to 6", "use memory 2"),
        ([(4, 10), (10, 10)], "may cost the best deterministic memoryless policy up to 6", "try memory 2"),
        (
            [(-math.inf, -math.inf), (7, 7)],
            "every deterministic memoryless policy can",
            "use memory 2",
        ),
        ([(-math.inf, 10), (7, 7)], "policy that was found can", "try memory 2"),
        ([(-math.inf, -math.inf)] * 2, "wins none of that back", "better sensor"),
        ([(4, 4)], "policy 6", "no longer memory was searched"),
    ],
)
def test_the_advice_claims_only_what_was_proved(ranges, harm, remedy):
    report = diagnose(t_maze(1), memory=len(ranges))
    best = tuple(
        replace(found, score=found.score._replace(value=value), upper_bound=bound, proved=value == bound)
        for found, (value, bound) in zip(report.best, ranges, strict=True)
    )
    advice = replace(report, best=best, full_state_value=10.0).advice
    assert harm in advice
    assert remedy in advice
