import math
from dataclasses import replace
from types import SimpleNamespace

import pytest

from tdlab import from_map, load
from tdlab.errors import InputError
from tdlab.exact.pomdp import remedies
from tdlab.exact.pomdp.diagnose import diagnose
from tdlab.exact.pomdp.policy_search import best_deterministic
from tdlab.exact.pomdp.remedies import Remedy
from tdlab.problems.builtin.mdps import cliff_walking
from tdlab.problems.builtin.pomdps import shuttle, t_maze, tiger
from tdlab.problems.observation_models import observe


def test_the_shuttle_loses_only_what_memory_can_recover():
    report = diagnose(shuttle())
    assert [best.memory for best in report.best] == [1, 2, 3]
    assert all(best.proved for best in report.best)
    assert report.best[0].value == pytest.approx(18.923360)
    assert report.best[2].value == pytest.approx(report.full_state_value) == pytest.approx(32.889725)
    assert report.unavoidable_loss == (0, 0)
    assert report.recoverable_loss == pytest.approx([32.889725 - 18.923360] * 2)
    assert report.conflicts[0].observation == "nothing"
    assert report.discrepancy.size == pytest.approx(2.724894)
    assert report.advice.endswith("the last action wins back 93% of that: use remember_actions=True.")


def test_the_last_action_is_advised_where_it_beats_a_coin_and_a_window():
    table = {
        here: {here: [(1, there, 1, False)], there: [(1, here, -1, False)]} for here, there in ("ab", "ba")
    }
    report = diagnose(load(table, gamma=0.9, start=["a", "b"], observe=lambda _: "dark"))
    values = {remedy.name: best.value for remedy, best in report.remedies.items()}
    expected = {"none": -9, "a coin": 0, "the last action": 9, "memory 2": -7.2, "memory 3": -5.58}
    assert {name: values[name] for name in expected} == pytest.approx(expected, abs=1e-6)
    assert report.advice == (
        "Hidden state costs 1 that no agent can recover, and 18 that memory can; "
        "the last action wins back all of that: use remember_actions=True."
    )


def test_no_memory_recovers_what_is_never_shown():
    report = diagnose(tiger(accuracy=0.5), memory=1)
    assert (report.unavoidable_loss[0], report.recoverable_loss) == (pytest.approx(220), (0, 0))
    assert "no agent can recover any" in report.advice


def test_a_large_map_keeps_to_its_time(monkeypatch):
    searched, search = [], remedies.best_deterministic

    def slow_search(model, memory=1, *options, **named):
        searched.append(memory)
        now[0] += 0.6
        return search(model, memory, *options, **named)

    now = [0.0]
    monkeypatch.setattr("tdlab.jit.clock.perf_counter", lambda: now.__setitem__(0, now[0] + 1e-3) or now[0])
    monkeypatch.setattr(remedies, "best_deterministic", slow_search)
    field = "\n".join(["S" + "." * 59, *["." * 60] * 58, "." * 59 + "G"])
    report = diagnose(observe(from_map(field, slip=0.1, gamma=0.99), "walls"), seconds=1)
    assert max(searched) == 1
    assert now[0] < 2
    assert "memory 2" in report.notes[-1]


def test_harmless_aliasing_and_no_aliasing():
    assert diagnose(observe(cliff_walking(), "walls")).advice.startswith("Aliasing costs nothing")
    report = diagnose(cliff_walking())
    assert (report.best, report.conflicts, report.full_state_value) == ((), (), -13)
    assert report.advice.startswith("Nothing is hidden")


def test_without_a_discount_an_endless_problem_is_weighed_per_step():
    report = diagnose(replace(shuttle(), gamma=1.0), memory=1)
    assert report.recoverable_loss[1] == pytest.approx(1.842105 - 1.062395, abs=1e-5)
    assert "a step" in report.advice


def test_remember_actions_lists_the_windows_with_actions():
    report = diagnose(tiger(), memory=2, remember_actions=True, seconds=0)
    assert [(best.memory, best.policy.rows.remember_actions) for best in report.best] == [
        (1, True),
        (2, True),
    ]


def test_a_given_policy_sets_the_discrepancy():
    model = t_maze(1)
    report = diagnose(model, best_deterministic(model, memory=3).policy, memory=1)
    assert (report.discrepancy.size, report.uniform) == (0, False)


def test_a_memory_that_does_not_fit_is_left_out(monkeypatch):
    monkeypatch.setattr("tdlab.exact.pomdp.histories.MAX_HISTORIES", 20)
    report = diagnose(shuttle())
    assert len(report.best) == 2
    assert "memory 3 (too many histories)" in report.notes[-1]


@pytest.mark.parametrize("options", [{"memory": 0}, {"seconds": -1}, {"policy": [[1.0]]}])
def test_bad_options_are_refused(options):
    with pytest.raises(InputError, match=next(iter(options))):
        diagnose(tiger(), **options)


@pytest.fixture(scope="module")
def maze():
    return diagnose(t_maze(1))


@pytest.mark.parametrize(
    ("belief", "ranges", "harm", "remedy"),
    [
        (
            (8, 8),
            [(4, 4), (7, 7), (7.1, 7.1)],
            "2 that no agent can recover, and 4 that",
            "75% of that: use memory=2",
        ),
        ((10, 10), [(4, 4), (4, 4), (7, 9)], "6, all of which memory can", "50% of that: use memory=3"),
        ((8, 8), [(4, 4), (4, 4), (4, 8)], "no remedy was found", "try more seconds"),
        ((8, 8), [(4, 4), (4, 4)], "no remedy was found", "try more memory"),
        ((10, 10), [(4, 4), (4, 4), (4.3, 9)], "5% of that", "try more seconds, more memory"),
        ((10, 10), [(4, 4), (9.99, 9.99)], "99% of that", "use memory=2"),
        ((7, 9), [(4, 8), (7, 9)], "1 to 3 that no agent can recover, and up to 5", "gains 3: try memory=2"),
        ((7, 9), [(4, 6), (7, 9)], "and 1 to 5 that memory can", "use memory=2"),
        (None, [(4, 4), (7, 7)], "costs a memoryless policy 6", "use memory=2"),
        (
            (8, 8),
            [(-math.inf, -math.inf), (7, 7)],
            "Every deterministic memoryless policy can",
            "use memory=2",
        ),
        ((8, 8), [(-math.inf, 8), (7, 7)], "policy that was found can", "try memory=2"),
        ((8, 8), [(4, 4)], "4 that memory can", "no remedy could be weighed"),
    ],
)
def test_the_advice_claims_only_what_was_proved(maze, belief, ranges, harm, remedy):
    found = {
        Remedy(best.memory): replace(
            best, score=best.score._replace(value=low), upper_bound=high, proved=low == high
        )
        for best, (low, high) in zip(maze.best, ranges, strict=False)
    }
    bounds = belief and replace(maze.belief, value=belief[0], upper_bound=belief[1])
    seeing = SimpleNamespace(value=10.0, relative=False)
    advice = replace(maze, remedies=found, belief=bounds, full_state=seeing).advice
    assert harm in advice
    assert remedy in advice
