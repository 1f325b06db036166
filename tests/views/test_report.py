import json
import math
import re

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tdlab.views.render.document import Arrows, Facts, Report, Section, Shown, Table, estimate, number, share
from tdlab.views.render.html import as_html
from tdlab.views.render.terminal import as_plain_text

NUMBERS = ["-1,234,567", "0.0001235", "-26.76", "0.51", "18.2%", "-inf"]
REPORT = Report(
    "A title",
    [
        Section("Settings", [Facts({"α": 0.5, "Reward per step": np.float64(math.nan)})]),
        Section(
            "Scores at ε = 0.1",
            [
                Table(
                    ["policy", "a rather long heading", "small", "mean of the runs", "never end", "worst"],
                    [
                        [
                            "greedy",
                            -1234567.0,
                            0.00012345678,
                            estimate(-26.761, -27.27, -26.252),
                            share(0.182),
                            -math.inf,
                        ]
                    ],
                ),
                Arrows("Route", ["→↓", "SG"]),
            ],
            "scores",
        ),
        Section("Empty", []),
        Section("Notes", ["One."]),
    ],
    {"runs": np.array([1.0, math.inf])},
)


def test_json_is_strict_and_keeps_every_digit():
    content = json.loads(REPORT.to_json(), parse_constant=pytest.fail)
    assert content["settings"] == {"alpha": 0.5, "reward_per_step": None}
    (row,) = content["scores"]["table"]
    assert (row["small"], row["never_end"], row["worst"]) == (0.00012345678, 0.182, "-Infinity")
    assert row["mean_of_the_runs"] == {"mean": -26.761, "low": -27.27, "high": -26.252}
    assert content["scores"]["routes"] == [{"caption": "Route", "lines": ["→↓", "SG"]}]
    assert (content["notes"], content["runs"]) == (["One."], [1.0, "Infinity"])


@pytest.mark.parametrize("encoding", ["utf-8", "ascii"])
@pytest.mark.parametrize("width", [None, 120, 50, 30])
def test_no_width_or_encoding_loses_a_digit(width, encoding):
    text = as_plain_text(REPORT, width, encoding)
    assert set(NUMBERS) <= set(text.split())
    assert max(map(len, text.splitlines())) <= (width or 120)
    assert "Empty" not in text
    if encoding == "ascii":
        assert text.isascii()
        assert "epsilon = 0.1" in text
        assert "  > v\n  S G" in text


def test_columns_line_up_with_wide_characters():
    table = Table(["name", "n"], [["状態", 1], ["abcde", 22]])
    lines = as_plain_text(Report("", [Section("T", [table])])).splitlines()[-2:]
    assert lines == ["  状態    1", "  abcde  22"]


def test_a_wide_grid_goes_in_strips():
    text = as_plain_text(Report("", [Section("T", [Arrows("c", ["a" * 30, "b" * 30])])]), 22)
    assert text.splitlines()[-5:] == ["  " + "a" * 20, "  " + "b" * 20, "", "  " + "a" * 10, "  " + "b" * 10]


def test_users_text_stays_text():
    name = "<script>[bold]$x$\x1b[2J"
    blocks = [Facts({name: name}), Table([name], [[Shown(1, name)]]), Arrows(name, ["<"]), name]
    report = Report(name, [Section(name, blocks)])
    assert "\x1b" not in repr(report)
    assert repr(report).count("[bold]") == as_html(report).count(">&lt;script&gt;") == 8
    assert "<script" not in as_html(report)
    assert "$x$" not in as_html(report)


@given(st.floats(allow_nan=False, allow_infinity=False, min_value=-1e300, max_value=1e300))
def test_a_number_keeps_four_digits(value):
    assert float(number(value).replace(",", "")) == pytest.approx(value, rel=5.01e-4, abs=1e-320)


@pytest.mark.parametrize(
    ("fraction", "text"), [(0, "0%"), (1e-5, "<0.1%"), (0.5, "50%"), (0.99999, ">99.9%"), (1, "100%")]
)
def test_a_share_is_round_only_if_it_is_so(fraction, text):
    assert share(fraction).text == text


def test_an_estimate_is_rounded_to_its_interval():
    assert estimate(1234.5678, 1200, 1269.1356).text == "1,235 ± 35"
    assert estimate(-13, -13, -13).text == estimate(-13, math.nan, math.nan).text == "-13"
    assert re.fullmatch(r"0\.5000 ± 0\.0012", estimate(0.5, 0.4988, 0.5012).text)
