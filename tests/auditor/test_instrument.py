"""Observation points leave what code computes, and the order of its effects, as they were."""

import time

import pytest

from tdlab.auditor.harness.load_source import compile_module
from tdlab.auditor.recording.attention import Attention
from tdlab.auditor.recording.watcher import Watcher
from tests.auditor.corpus import RECIPES, write

AWKWARD = """
import enum
log = []
def note(x):
    log.append(x)
    return x
class Move(enum.Enum):
    UP = 1 + 1
    DOWN = 2 * 3
table = {1: {2: 0.5}}
table[note(1)][note(2)] += note(3) * note(4) if note(5) else note(6) + 1
table[note(1)][note(7)] = note(8) + note(9)
def rows():
    for i in range(3):
        if i == 1:
            continue
        yield i + 1
    else:
        log.append("else")
    return 1 + 2
for key in []:
    undefined[key] = 1
best = note(1) if True else best + 1
grid = [[0] * 3 for _ in range(2)]
grid[0][1:] = list(rows())
result = log, table, grid, [move.name for move in Move], best
"""


def results(source, name):
    plain, observed = {}, {}
    exec(source, plain)
    with Watcher(Attention(patient=True), time.monotonic() + 60):
        exec(compile_module(source, "program.py"), observed)
    return plain[name], observed[name]


def test_awkward_code_gives_the_same_result():
    plain, observed = results(AWKWARD, "result")
    assert observed == plain


@pytest.mark.parametrize("recipe", ["sarsa", "traces"])
def test_a_learned_table_is_the_same_to_the_last_bit(tmp_path, recipe):
    source = "import random; random.seed(1)\n" + write(tmp_path, "inline_dict", RECIPES[recipe]).read_text()
    plain, observed = results(source.replace("range(150)", "range(30)"), "Q")
    assert observed == plain
    assert len(set(plain.values())) > 20
