"""Logs as they come: in any order, of several units, in several columns, and continuous."""

import numpy as np
import pandas as pd
import pytest

from tdlab import InputError, learn_from_log
from tdlab.formats.csv.trajectory_csv import read_log
from tests.learning.logs import admission, long_runs

DAYS = pd.date_range("2024-01-01", periods=400)


@pytest.fixture(scope="module")
def runs():
    return long_runs(*admission(), [0, 0.2, 0.8], 400, 5)


@pytest.fixture(scope="module")
def fleet(runs):
    """One machine after another."""
    return pd.concat(
        [run.assign(machine=f"m{i}", t=range(400)) for i, run in enumerate(runs)], ignore_index=True
    )


def value(log, **options):
    return learn_from_log(log, 0.9, **options).value


@pytest.mark.parametrize(
    ("title", "times"),
    [
        ("t", range(400)),
        ("Timestamp", DAYS),
        ("date", DAYS.strftime("%Y-%m-%d")),
        ("date", DAYS.strftime("%d/%m/%Y")),
        ("date", DAYS.strftime("%m/%d/%Y")),
        ("date", DAYS.strftime("%d.%m.%Y %H:%M")),
        ("Day", DAYS.strftime("%d %b %Y")),
        ("time", pd.date_range("2024-01-01", periods=400, freq="min").strftime("%H:%M")),
    ],
)
def test_rows_are_sorted_by_time(runs, tmp_path, title, times):
    timed = runs[0].assign(**{title: times})
    for log in timed, timed[::-1], timed.sample(frac=1, random_state=0):
        log.to_csv(tmp_path / "log.csv", index=False)
        assert value(log) == pytest.approx(value(runs[0]))
        assert value(tmp_path / "log.csv") == pytest.approx(value(runs[0]))


def test_a_dict_of_arrays_and_a_frame_indexed_by_time(runs):
    run = runs[0]
    arrays = {
        "observations": np.stack([run.state, run.state], axis=1),
        "actions": run.action,
        "rewards": run.reward,
    }
    for log in arrays, run.to_dict("records"), run.set_index(DAYS)[::-1]:
        assert value(log) == pytest.approx(value(run))
    with pytest.raises(InputError, match="this int is not a table"):
        value(3)


def test_units_are_kept_apart_however_their_rows_are_mixed(runs, fleet):
    apart = pd.concat([run.assign(truncated=run.index == 399) for run in runs])
    interleaved = fleet.sort_values("t", kind="stable")
    for log in (
        fleet,
        interleaved,
        interleaved[::-1],
        interleaved.drop(columns="t"),
        fleet.sample(frac=1, random_state=0),
    ):
        assert value(log) == pytest.approx(value(apart))
    renamed = interleaved[::-1].rename(columns={"machine": "press", "t": "shift"})
    assert value(renamed, columns={"unit": "press", "time": "shift"}) == pytest.approx(value(apart))
    counted = apart.assign(step=apart.index)  # begins again with each episode
    assert value(counted) == pytest.approx(value(apart))
    overlapping = apart.assign(time=apart.index + np.arange(2000) // 400 / 10)
    assert value(overlapping) == pytest.approx(value(apart))


def test_a_column_that_could_change_the_answer_is_not_passed_over(runs, fleet):
    run, generator = runs[0], np.random.default_rng(0)
    presses = fleet.rename(columns={"machine": "press"})
    interleaved = presses.sort_values("t", kind="stable")
    shuffled = run.assign(after=run.state.shift(-1, fill_value=0)).sample(frac=1, random_state=0)
    for log, role, message in [
        (run.assign(failed=run.state == 3), "terminated", "'failed' could mark the endings"),
        (
            run.assign(done=0, cut=run.index % 50 == 49),
            "truncated",
            "'cut' could mark where the record is cut",
        ),
        (run.assign(logged=DAYS.astype(str))[::-1], "time", "'logged' could give the order"),
        (run.assign(seq=range(400))[::-1], "time", "'seq' could give the order"),
        (run.assign(time=generator.random(400)), "time", "follow one another better as they stand"),
        (run.assign(day=run.index % 7), "time", "this one's time is another's too"),
        (run.assign(day="Monday"), "time", "'Monday', which is no number or date"),
        (run[:3].assign(date=["01/02/2024", "02/01/2024", "03/03/2024"]), "time", "either way round"),
        (
            run.assign(customer=generator.integers(9, size=400)),
            "unit",
            "better as they stand than by 'customer'",
        ),
        (presses.drop(columns="t"), "unit", "'press' could tell apart"),
        (presses.assign(episode=0).drop(columns="t"), "unit", "'press' could tell apart"),
        (interleaved, "unit", "'press' could tell apart"),
        (interleaved.drop(columns="t"), "unit", "'press' could tell apart"),
        (shuffled, "next_state", "'after' could be the next state"),
    ]:
        with pytest.raises(InputError, match=message):
            read_log(log)
        read_log(log, {role: None, "unit": None})


def test_other_columns_are_passed_over_with_a_note(runs):
    run, generator = runs[0], np.random.default_rng(0)
    others = {
        "row": range(400),
        "weather": generator.choice(["sun", "rain", "snow"], 400),
        "temperature": generator.normal(size=400),
        "load": np.where(run.state > 3, "high", "low"),
        "weekday": run.index % 7,
        "copy": run.state,
    }
    estimate = learn_from_log(run.assign(**others), 0.9)
    assert estimate.value == value(run)
    assert "not used: 'row', 'weather'" in repr(estimate)


def test_a_state_in_several_columns(runs):
    run = runs[0]
    split = run.assign(tens=run.state // 3, ones=run.state % 3).drop(columns="state")
    estimate = learn_from_log(split, 0.9, columns={"state": ["tens", "ones"]})
    assert estimate.value == pytest.approx(value(run))
    rule = pd.DataFrame({"tens": [0, "*"], "ones": [0, "*"], "action": [2, 1]})
    expected = value(run, policy=lambda state: 1 if state else 2)
    for policy in rule, lambda state: 2 if state == (0, 0) else 1:
        assert value(split, columns={"state": ["tens", "ones"]}, policy=policy) == pytest.approx(expected)


def test_continuous_columns_are_cut_where_asked_or_where_reported(fleet, tmp_path):
    noisy = fleet.assign(state=fleet.state + np.random.default_rng(0).random(len(fleet)))
    noisy.to_csv(tmp_path / "log.csv", sep=";", decimal=",")
    for log in noisy, tmp_path / "log.csv":
        assert value(log, bins={"state": range(1, 9)}) == pytest.approx(value(fleet))
        estimate = learn_from_log(log, 0.9)
        assert f"bins={estimate.bins}" in repr(estimate)
        assert "does not cover what that loses" in repr(estimate)
        assert value(log, bins=estimate.bins) == estimate.value
        assert np.ptp(estimate.visits.sum(axis=1)) < 30
    assert value(noisy, bins=range(1, 9), policy=lambda level: 1 + (level < 3)) == pytest.approx(
        value(fleet, policy=lambda level: 1 + (level < 3))
    )
    assert learn_from_log(noisy, 0.9, bins=[2.5]).rows.observations == ("[-inf, 2.5)", "[2.5, inf)")
    for bins, message in (
        ({"level": 3}, "no column of the state"),
        ([2, 1], "rising edges"),
        (1, "at least 2"),
    ):
        with pytest.raises(InputError, match=message):
            value(noisy, bins=bins)
