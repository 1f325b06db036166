"""Mistakes in a user's method are named, with their line."""

import math
import os
import random
import subprocess
import sys

import numpy as np
import pytest

import tdlab
from tdlab import InputError
from tests.agents.own_methods import FromScratch, QSigma

RATES = {"alpha": 0.5, "epsilon": 0.1}


class Faulty(tdlab.Sarsa):
    fault: int = 0
    counts = tdlab.Array(3)

    def bootstrap(self, values, probabilities, action):
        return math.nan if self.fault == 7 else values[action + 4 * (self.fault == 1)]

    def update(self, q, step):
        if self.fault == 2:
            q[step.state + 48, 0] = 1
        if self.fault == 3:
            q[step.state, -1] = 1
        if self.fault == 4:
            self.counts[step.time] += 1
        if self.fault == 5:
            q[0, 0] = math.inf - math.inf
        if self.fault == 6:
            self.divide(step.time - 5)
        if self.fault == 8:
            q.visits[0, 0] = -1
        if self.fault == 9:
            raise ValueError("not today")
        if self.fault == 10:
            q[step.state, step.action] = 10 * q[step.state, step.action] + 1
        self.td_update(q, step)

    def divide(self, by):
        self.counts[0] = 1 / by


@pytest.mark.parametrize("compiled", [True, False])
@pytest.mark.parametrize(
    ("fault", "message"),
    [
        (1, r"line \d+ \(`return math.nan .*no such action"),
        (2, r"line \d+ \(`q\[step.state \+ 48, 0\] = 1`\): there is no such state"),
        (3, r"line \d+ \(`q\[step.state, -1\] = 1`\): there is no such action"),
        (4, r"IndexError at test_own_method_errors.py, line \d+ \(`self.counts"),
        (5, r"line \d+ \(`q\[0, 0\] = math.inf - math.inf`\): the new value is NaN"),
        (6, r"ZeroDivisionError at .*line \d+ \(`self.counts\[0\] = 1 / by`\)"),
        (7, r"bootstrap, at .*line \d+ .*gave no finite number"),
        (8, r"line \d+ .*tdlab keeps the visit counts"),
        (9, r"ValueError at .*line \d+ .*not today"),
    ],
)
def test_a_fault_at_run_time_names_its_line(fault, message, compiled):
    with pytest.raises(InputError, match=f"^Faulty: .*{message}"):
        tdlab.train(
            "cliff-walking", Faulty(fault=fault, **RATES), steps=50, runs=3, seed=0, compiled=compiled
        )


def test_values_that_grow_without_bound_stop_the_run_as_diverged():
    result = tdlab.train("cliff-walking", Faulty(fault=10, initial_q=1, **RATES), steps=5000, runs=2, seed=0)
    assert result.diverged.all()
    assert np.isfinite(result.q).all()


def test_code_that_does_not_compile_names_its_line_and_runs_in_python():
    class Fancy(tdlab.Sarsa):
        def bootstrap(self, values, probabilities, action):
            return json_like(values[action])

    def json_like(value):
        return float(repr([value])[1:-1])

    with pytest.raises(
        InputError, match=r"Fancy cannot be compiled, at .*line \d+ \(`return float.*compiled=False"
    ):
        tdlab.train("cliff-walking", Fancy(**RATES), steps=10, seed=0)
    assert tdlab.train("cliff-walking", Fancy(**RATES), steps=10, seed=0, compiled=False).q.min() < 0


@pytest.mark.parametrize("compiled", [True, False])
def test_a_float_is_not_cut_to_fit_a_whole_number(compiled):
    class Halves(tdlab.Agent):
        count = tdlab.Number(dtype=int)

        def update(self, q, step):
            self.count += 0.5

    with pytest.raises(InputError, match=r"line \d+ .*given a float"):
        tdlab.train("tiny", Halves(**RATES), steps=1, compiled=compiled)


@pytest.mark.parametrize("compiled", [True, False])
def test_other_randomness_is_refused(compiled):
    class Lucky(tdlab.Sarsa):
        def preference(self, value, visits):
            return value + random.random()

    with pytest.raises(InputError, match=r"line \d+ .*no seed of tdlab's controls; draw from self.rng"):
        tdlab.train("tiny", Lucky(**RATES), steps=10, seed=0, compiled=compiled)


def test_an_old_continuous_state_is_refused():
    class Nostalgic(tdlab.Agent):
        def update(self, q, step):
            q[0, 0] += 1

    with pytest.raises(InputError, match="a continuous state is known only"):
        tdlab.train("mountain-car", Nostalgic(**RATES), steps=10, seed=0, compiled=False)


@pytest.mark.parametrize(
    ("body", "message"),
    [
        (
            "def boostrap(self, values, probabilities, action): return 0",
            "did you mean 'bootstrap'.*preference",
        ),
        ("def choose_action(self, state): return 0", "never called; tdlab calls bootstrap, "),
        ("def bootstrap(self, values): return 0", r"write bootstrap\(self, values, probabilities, action\)"),
        (
            "def update(self, q, step): pass\n    def bootstrap(s, v, p, a): return 0",
            "update takes its place",
        ),
        ("def update(self, q, step): self.count += 1", r"self.count; declare it"),
        ("k: int = 1\n    def update(self, q, step): self.k = 2", r"assigns to k; .*tdlab.Number\(\)"),
        ("def update(self, q, step): super().update(q, step)", r"self.td_update\(q, step\)"),
        ("def __init__(self, sigma): pass", "declare its settings in the class"),
        ("def __post_init__(self): pass", "check_settings"),
        ("k: float = 1\n    def update(self, q, step): self.k *= 0.9", "assigns to k; declare what changes"),
        ("def update(self, q, step): self.alpha *= 0.9", "as a schedule"),
        ("e = tdlab.Array(2)\n    def update(self, q, step): self.e *= 0.9", r"self.e\[:\]"),
        ("def update(self, q, step): q += 1", "adds to the whole table"),
        ("def update(self, q, step): q[:, 0]", "indexed by one state"),
        ("def update(self, q, step): yield", "would never be run"),
        ("def bootstrap(self, probabilities, values, action): return 0", "wrong parameters"),
        ("@staticmethod\n    def preference(value, visits): return 0", "remove its decorator"),
        ("def bootstrap(self, v, p, a): return self.temperature", "does not explore by it"),
        ("def bootstrap(self, v, p, a): return self.trace == 'replacing'", "only numbers"),
        ("memory = tdlab.Array(5)", "a name that all agents use"),
        ("def next_value(self, values): return 0", "a name that all agents use"),
        ("aplha = 0.1", "name it alpha"),
        ("mode: str = 'x'", "a setting is a float, an int or a bool"),
        ("k: int = 0.5", "k is 0.5; give a whole number"),
        ("k: int", "no default for k"),
        ("converges_to = 'best'", "converges_to is 'best'"),
        ("x = tdlab.Array('room')", "declares a size 'room'"),
        ("x = tdlab.Array(10**9, 10**9)", "use fewer or smaller"),
    ],
)
def test_a_class_that_cannot_work_is_refused(body, message):
    def define_and_train():
        names = {"tdlab": tdlab, "__name__": "homework"}
        exec(f"class Mine(tdlab.Sarsa):\n    {body}", names)
        tdlab.train("tiny", names["Mine"], steps=1, compiled=False)

    with pytest.raises(InputError, match=message):
        define_and_train()


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: FromScratch(lam=0.5), "does not use lam"),
        (lambda: QSigma(lam=0.5, trace="true-online"), "for SARSA, not QSigma"),
        (lambda: QSigma(sigma="much"), "sigma is 'much'"),
        (lambda: tdlab.Sarsa(choose_after_update=True), "learns from A′"),
        (lambda: tdlab.QLearning(lam=0.5, choose_after_update=True), "learns from A′"),
        (lambda: tdlab.Sarsa(alpha=lambda t: 0.1), "named steps, episodes or visits"),
        (
            lambda: tdlab.train("tiny", tdlab.Sarsa(alpha=lambda steps: steps), steps=9, compiled=False),
            "0 to 1",
        ),
    ],
)
def test_settings_that_would_be_ignored_are_refused(make, message):
    with pytest.raises(InputError, match=message):
        make()


def test_numba_disable_jit_runs_in_plain_python():
    script = """
import tdlab
from tests.agents.own_methods import QSigma
result = tdlab.train("tiny", QSigma(alpha=0.5, epsilon=0.1), steps=100, seed=0)
print(result.q.sum(), result.scores()[0])
try:
    print(tdlab.train("mountain-car", tdlab.Sarsa(alpha=0.5, epsilon=0.1), steps=5, seed=0).weights.sum())
except tdlab.InputError as error:
    assert "compiled=False" in str(error)
"""
    printed = subprocess.check_output(
        [sys.executable, "-c", script], env=os.environ | {"NUMBA_DISABLE_JIT": "1"}
    )
    result = tdlab.train("tiny", QSigma(**RATES), steps=100, seed=0, compiled=False)
    assert list(map(float, printed.split()[:2])) == pytest.approx([result.q.sum(), result.scores()[0]])
