import os
import subprocess
import sys

import pytest

from tdlab.jit.user_digest import digest

SOURCE = """
import dataclasses, functools, math, threading, numpy as np
TABLE, NAMES, LOG, LOCK = np.arange(3.0), {"a", "b", "c"}, [], threading.Lock()
NOISE = np.random.default_rng()
@dataclasses.dataclass
class Costs:
    order: float = 3.0
    made = 0
    def total(self, n):
        Costs.made += 1
        return self.order * n
COSTS = Costs(order=4.0)
@functools.cache
def helper(x, *, scale=2, shift=0):
    return math.sin(x) * scale + shift
def maker(pay):
    def step(state):
        "Docstring."
        LOG.append(state)  # comment
        with LOCK:
            noise = NOISE.random() * ("a" in NAMES)
        return [helper(n, scale=pay) for n in TABLE], COSTS.total(state), noise
    return step
step = maker(10)
"""


def made(source):
    scope = {"__name__": "__main__"}
    exec(source, scope)
    return scope["step"]


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("arange(3.0)", "arange(4.0)"),
        ("maker(10)", "maker(11)"),
        ("order=4.0", "order=5.0"),
        ("self.order * n", "self.order + n"),
        ("math.sin", "math.cos"),
        ("shift=0", "shift=1"),
        ("scale=pay", "shift=pay"),
        ('"c"', '"d"'),
    ],
)
def test_it_changes_with_all_that_is_read(old, new):
    assert digest(made(SOURCE)) != digest(made(SOURCE.replace(old, new)))


def test_it_ignores_layout_and_what_running_changes():
    step, moved = made(SOURCE), made("\n\n" + SOURCE.replace("Docstring", "Other").replace("comment", ""))
    step(1)
    assert digest(step) == digest(moved)
    assert digest(step, compiled=True) != digest(moved, compiled=True)


def test_it_is_equal_across_processes():
    script = f"{SOURCE}\nfrom tdlab.jit.user_digest import digest\nprint(digest(step))"
    printed = subprocess.check_output(
        [sys.executable, "-c", script], env=os.environ | {"PYTHONHASHSEED": "7"}
    )
    assert printed.decode().strip() == digest(made(SOURCE))
