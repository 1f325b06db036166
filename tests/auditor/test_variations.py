"""Faults planted in the varied programs, and the unusual cases that must not be misjudged."""

from dataclasses import replace
from pathlib import Path

import pytest

from tests.auditor.corpus import RECIPES, Recipe, write
from tests.auditor.running import audit_here, found

CORRECT = Path(__file__).with_name("correct")


def edited(folder, source, old, new):
    text = source.read_text()
    assert old in text
    path = folder / "edited.py"
    path.write_text(text.replace(old, new))
    return path


@pytest.mark.parametrize(
    ("program", "old", "new", "check"),
    [
        ("optimistic_dict", "r if done else ", "", "terminal-bootstrap"),
        ("inline_cliff_class", "agent.trace.fill(0)", "pass", "traces-kept"),
        (
            "inline_one_loop",
            "next_state, next_action, age",
            "next_state, pick(next_state), age",
            "redrawn-action",
        ),
        (
            "inline_windy",
            "table[ahead[0], ahead[1], then]",
            "table[ahead[0], ahead[1]].max()",
            "greedy-target",
        ),
        ("two_methods", 'if method == "sarsa"', "if False", "greedy-target"),
        ("replacing_traces", "E * gamma * lambtha", "E * lambtha", "unexplained-update"),
        ("single_precision", "config.discount * ", "", "unexplained-update"),
        ("single_precision", "observation, move = following, later", "move = later", "unexplained-update"),
        ("single_precision", "row[move] += ", "row += ", "unexplained-update"),
        (
            "single_precision",
            "later = behave",
            "if terminated: break\n            later = behave",
            "unexplained-update",
        ),
        ("single_precision", "+= config.step_size", "+= config.discount", "wrong-step-size"),
    ],
)
@pytest.mark.usefixtures("first_look")
def test_a_planted_fault_is_the_only_error(tmp_path, program, old, new, check):
    report = audit_here(edited(tmp_path, CORRECT / f"{program}.py", old, new))
    assert [finding.id for finding in report.errors] == [check], str(report)


@pytest.mark.parametrize(
    "future", ["sum({row}) / 4", "(1 - EPSILON) * max({row}) + EPSILON * sum({row}) / 5"]
)
@pytest.mark.usefixtures("first_look")
def test_an_expectation_under_the_wrong_probabilities_is_unexplained(tmp_path, future):
    report = audit_here(write(tmp_path, "function", Recipe(future=future)), "expected-sarsa")
    assert found(report).get("unexplained-update") == "error", str(report)


def test_a_zeroed_terminal_row_makes_a_missing_mask_a_warning(tmp_path):
    path = edited(tmp_path, CORRECT / "two_methods.py", " * (not terminated)", "")
    assert found(audit_here(path)) == {"terminal-bootstrap": "warning"}
    assert found(audit_here(edited(tmp_path, path, "Q[47] = 0", "pass"))) == {"terminal-bootstrap": "error"}


def test_a_mask_by_state_is_as_good_as_one_by_flag(tmp_path):
    recipe = Recipe(zeroed="next_state == 47", start=2.5)
    assert found(audit_here(write(tmp_path, "script", recipe))) == {}


def test_the_method_expected_is_picked_from_several():
    report = audit_here(CORRECT / "two_methods.py", "q-learning")
    assert (report.rule, report.findings) == ("q-learning", [])
    assert any("follows sarsa" in note for note in report.notes)


@pytest.mark.usefixtures("first_look")
def test_a_finding_gives_numbers_that_check_out_and_the_line(tmp_path):
    path = write(tmp_path, "script", "greedy-target")
    (finding,) = audit_here(path).findings
    old, reward = (float(finding.transition.split(name)[1].split(",")[0]) for name in ("Q(S, A) = ", "R = "))
    for text in (finding.expected, finding.observed):
        future, new = float(text.split(" = ")[1].split(",")[0]), float(text.split()[-1])
        assert new == pytest.approx(old + 0.4 * (reward + 0.9 * future - old), abs=1e-4)
    assert finding.expected.split()[-1] != finding.observed.split()[-1]
    assert path.read_text().splitlines()[finding.line.number - 1].strip() == finding.line.text
    assert finding.line.text == "Q[state, action] += ALPHA * delta"


@pytest.mark.usefixtures("first_look")
def test_a_stated_alpha_is_checked_where_the_code_declares_none():
    program = CORRECT / "inline_named_moves.py"
    assert "wrong-step-size" in audit_here(program).undecided
    assert "wrong-step-size" in audit_here(program, alpha=0.3).passed
    assert found(audit_here(program, alpha=0.5)) == {"wrong-step-size": "error"}


def test_code_that_never_explores_is_not_passed(tmp_path):
    path = edited(tmp_path, write(tmp_path, "script", "sarsa"), "0.9, 0.2", "0.9, 0.0")
    report = audit_here(path)
    assert (report.rule, report.exit_status, report.passed) == (None, 1, [])
    assert found(report) == {"no-exploration": "error"}


def test_rare_exploration_is_waited_for(tmp_path):
    path = edited(tmp_path, write(tmp_path, "script", "greedy-target"), "0.9, 0.2", "0.9, 0.01")
    assert found(audit_here(path)) == {"greedy-target": "error"}


def test_evaluation_that_explores_passes(tmp_path):
    path = edited(tmp_path, write(tmp_path, "script", "greedy-evaluation"), ", 0)", ")")
    assert "greedy-evaluation" in audit_here(path).passed


def test_traces_kept_only_at_a_time_limit_are_found(tmp_path):
    path = write(tmp_path, "function", "traces")
    path.write_text(path.read_text().replace("if terminated or truncated:", "if terminated:", 1))
    assert found(audit_here(path)) == {"traces-kept": "error"}


def test_several_faults_are_all_listed(tmp_path):
    recipe = replace(RECIPES["tie-bias"], redraws=True, traces="kept", zeroed="False")
    assert list(found(audit_here(write(tmp_path, "function", recipe))).items()) == [
        ("redrawn-action", "error"),
        ("traces-kept", "error"),
        ("terminal-bootstrap", "warning"),
        ("tie-bias", "warning"),
    ]


HIDDEN = """
import random
import numpy as np

def train(env, episodes):
    flat = [0.0] * 64
    act = lambda s: random.randrange(4) if random.random() < 0.3 else np.argmax(flat[4 * s:][:4])
    for _ in range(episodes):
        s, done = env.reset()[0], False
        a = act(s)
        while not done:
            t, r, done, _, _ = env.step(a)
            b = act(t)
            flat[4 * s + a] += 0.25 * (r + 0.8 * (not done) * FUTURE - flat[4 * s + a])
            s, a = t, b
"""


@pytest.mark.parametrize(
    ("future", "rule"), [("flat[4 * t + b]", "sarsa"), ("max(flat[4 * t:][:4])", "q-learning")]
)
@pytest.mark.usefixtures("first_look")
def test_a_flat_table_is_followed(tmp_path, future, rule):
    (tmp_path / "hidden.py").write_text(HIDDEN.replace("FUTURE", future))
    report = audit_here(tmp_path / "hidden.py")
    assert (report.method, report.rule, report.alpha, report.gamma) == ("probe", rule, 0.25, 0.8)
    assert report.ok == (rule == "sarsa")


def test_a_crash_during_training_is_no_pass_but_one_after_it_is_a_note(tmp_path):
    path = write(tmp_path, "script", "sarsa")
    during = audit_here(
        edited(tmp_path, path, "state, _ = env.reset()", "state, _ = env.reset(); 1 / (episode - 30)")
    )
    after = audit_here(edited(tmp_path, path, "    main()", "    main()\n    1 / 0"))
    assert (during.exit_status, during.cause, after.exit_status) == (3, "code", 0)
    assert after.verdict == "passed what could be decided"
    assert all("ZeroDivisionError" in str(report) for report in (during, after))


@pytest.mark.usefixtures("first_look")
def test_the_code_s_own_modules_are_followed(tmp_path):
    write(tmp_path, "function", "redrawn-action")
    main = "import gymnasium\nfrom solution import train\ntrain(gymnasium.make('FrozenLake-v1'))\n"
    (tmp_path / "main.py").write_text(main)
    (finding,) = audit_here(tmp_path / "main.py").findings
    assert (finding.id, finding.line.file) == ("redrawn-action", "solution.py")
