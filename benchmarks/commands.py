"""How long each command takes from start to exit, with its code already compiled.

A small job stands beside importing the libraries that tdlab is built on. A large one stands beside a script
that does the same job through the library, so its ratio is what parsing, scoring and reporting add.
"""

import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from functools import partial
from itertools import cycle
from pathlib import Path

import numpy as np
import pandas as pd

import tdlab
from benchmarks.harness import Figure, Yardstick, seconds
from benchmarks.reading import _random_table
from tests.auditor.corpus import SHAPES, write

IMPORTS = "import numba, scipy.sparse.linalg"
TARGETS = {"--help": 0.6, "train cliff-walking": 3.0}
OWN_METHOD = """import tdlab
class Mine(tdlab.Sarsa):
    def bootstrap(self, values, probabilities, action):
        return 0.5 * values[action] + 0.5 * (probabilities @ values)
"""

# In both tables, a job may read what an earlier one saved.
SMALL = [
    "--help",
    "problems",
    "train cliff-walking",
    "train cliff-walking --json",
    "train cliff-walking --alpha 0.1 --episodes 500 --save small.tdlab --overwrite",
    "train cliff-walking --plot figure.png --overwrite",
    "train cliff-walking --lam 0.9",
    "train shuttle --lam 0.9 --memory 2 --steps 1e4",
    "train mountain-car --lam 0.9 --episodes 20",
    "train Blackjack-v1 --episodes 200",
    "learn-from-log small-log.csv --gamma 0.9",
    "resume small.tdlab --episodes 1000 --save resumed.tdlab --overwrite",
    "show small.tdlab",
    "export small.tdlab",
    "solve cliff-walking",
    "evaluate cliff-walking small.tdlab",
    "compare cliff-walking --alpha 0.1,0.5 --episodes 100",
    "compare cliff-walking --alpha 0.1,0.5 --episodes 100 --plot figure.png --report page.html --overwrite",
    "diagnose shuttle --memory 1",
    "audit solution.py",
    "audit small-class --csv class.csv --html class.html --overwrite",
    "train cliff-walking --method mine.py:Mine --alpha 0.1 --episodes 500",
    "train cliff-walking --method dyna-q --set planning=5 --alpha 0.1 --episodes 100",
    "train access-control --average-reward --alpha 0.1 --steps 1e4",
    "train mountain-car --features fourier:3 --alpha 0.01 --episodes 20",
    "train tiger",
    "train tiny --policy uniform --alpha 0.1 --steps 1e4",
    "compare tiny --policy uniform --alpha 0.1,0.5 --steps 1e4",
    "compare cliff-walking --episodes 100",
    "solve FrozenLake-v1 --horizon 100 --save plan.tdlab --overwrite",
    "evaluate FrozenLake-v1 plan.tdlab",
    "solve tiger --memory belief --save beliefs.tdlab --overwrite",
    "evaluate tiger beliefs.tdlab",
    "solve shuttle --stochastic",
    "solve t-maze --memory-bits 1",
    "learn-from-log small-log.csv --gamma 0.9 --improve --save better.tdlab --overwrite",
    "learn-from-log small-log.csv --gamma 0.9 --policy better.tdlab",
    "act better.tdlab small-log.csv",
]
GRID = "cliff-walking -o height=200 -o width=200 -o slip=0.1 --gamma 0.99"
LOADED_GRID = "load('cliff-walking', height=200, width=200, slip=0.1, gamma=0.99)"
LARGE = {
    "train cliff-walking --episodes 500 --runs 1e4 --json": "train('cliff-walking', episodes=500, runs=1e4)",
    f"train {GRID} --alpha 0.1 --steps 5e6 --save large.tdlab --overwrite": (
        f"train({LOADED_GRID}, Sarsa(alpha=0.1), steps=5_000_000, runs=8).save('large.tdlab', overwrite=True)"
    ),
    "train sutton-maze --lam 0.9 --memory 3 --steps 4e6": (
        "train('sutton-maze', Sarsa(lam=0.9, memory=3), steps=4_000_000, runs=8)"
    ),
    "train mountain-car --lam 0.9 --episodes 4000": (
        "train('mountain-car', Sarsa(lam=0.9), episodes=4000, runs=8)"
    ),
    "train CartPole-v1 --lam 0.9 --steps 2e4": "train('CartPole-v1', Sarsa(lam=0.9), steps=20_000, runs=4)",
    "learn-from-log large-log.csv --gamma 0.9": "learn_from_log('large-log.csv', 0.9)",
    "resume large.tdlab --steps 1e7 --save resumed.tdlab --overwrite": (
        "resume('large.tdlab', steps=10_000_000).save('resumed.tdlab', overwrite=True)"
    ),
    "show large.tdlab": "print(Result.load('large.tdlab').report())",
    "export large.tdlab --run 0": "print(Result.load('large.tdlab').policy(0).to_csv())",
    "solve table.csv --gamma 0.99 --start 0": "solve(load('table.csv', gamma=0.99, start=0))",
    f"evaluate {GRID} large.tdlab --run 0": f"evaluate({LOADED_GRID}, Result.load('large.tdlab').policy(0))",
    "compare cliff-walking --alpha 0.1,0.5,1 --episodes 200 --runs 500 --report page.html --overwrite": (
        "compare('cliff-walking', alpha=[0.1, 0.5, 1], episodes=200, runs=500).save_report('page.html', True)"
    ),
    f"diagnose {GRID} --observe walls --memory 1 --seconds 1": (
        f"diagnose(load({LOADED_GRID}, observe='walls'), memory=1, seconds=1)"
    ),
    "audit large-class --csv class.csv --html class.html --overwrite": "audit_folder('large-class')",
    "train cliff-walking --method mine.py:Mine --alpha 0.1 --episodes 500 --runs 1e4": (
        "train('cliff-walking', __import__('mine').Mine(alpha=0.1), episodes=500, runs=1e4)"
    ),
    "train Blackjack-v1": "train('Blackjack-v1', runs=8)",
    "train CartPole-v1 --lam 0.9 --alpha 0.1 --steps 2e6": (
        "train('CartPole-v1', Sarsa(lam=0.9, alpha=0.1), steps=2_000_000, runs=8)"
    ),
    f"solve {GRID} --horizon 200 --save plan.tdlab --overwrite": (
        f"solve({LOADED_GRID}, horizon=200).policy.save('plan.tdlab', overwrite=True)"
    ),
    f"evaluate {GRID} plan.tdlab": f"evaluate({LOADED_GRID}, Policy.load('plan.tdlab'))",
    "solve four-by-three --memory belief --seconds 2 --save beliefs.tdlab --overwrite": (
        "solve('four-by-three', memory='belief', seconds=2).policy.save('beliefs.tdlab', overwrite=True)"
    ),
    "evaluate four-by-three beliefs.tdlab": "evaluate('four-by-three', Policy.load('beliefs.tdlab'))",
    "learn-from-log large-log.csv --gamma 0.9 --improve --save better.tdlab --overwrite": (
        "learn_from_log('large-log.csv', 0.9).improve().policy().save('better.tdlab', overwrite=True)"
    ),
    "learn-from-log large-log.csv --gamma 0.9 --policy better.tdlab": (
        "learn_from_log('large-log.csv', 0.9, policy=Policy.load('better.tdlab')).interval"
    ),
    "act better.tdlab large-log.csv": (
        "Policy.load('better.tdlab').act(__import__('pandas').read_csv('large-log.csv')).to_csv()"
    ),
}


def measure(yardstick: Yardstick) -> Iterator[Figure]:
    with tempfile.TemporaryDirectory() as folder:
        _write_inputs(Path(folder))
        imports = seconds(partial(_python, folder, "-c", IMPORTS), 5)
        for command in [*SMALL, *LARGE]:
            repeats = 5 if command in TARGETS else 1
            taken = seconds(partial(_python, folder, "-m", "tdlab", *command.split()), repeats)
            if command in LARGE:
                other, name = _script_time(folder, LARGE[command]), "a script"
            else:
                other, name = imports, f"`{IMPORTS}`"
            detail = f"{taken:.2f} s, against {other:.2f} s for {name}"
            yield Figure(f"time of `tdlab {command}`", taken / other, detail, at_most=TARGETS.get(command))


def _python(folder: str, *arguments: str) -> None:
    subprocess.run([sys.executable, *arguments], cwd=folder, check=True, capture_output=True)


def _script_time(folder: str, call: str) -> float:
    """The command has just warmed up all that the script needs, and it imports no more than that."""
    names = set(compile(call, "script", "eval").co_names) & set(tdlab.__all__)
    began = time.perf_counter()
    _python(folder, "-c", f"from tdlab import {', '.join(names)}; {call}")
    return time.perf_counter() - began


def _write_inputs(folder: Path) -> None:
    write(folder, "function", "sarsa")
    (folder / "mine.py").write_text(OWN_METHOD)
    for name, students in [("small-class", 2), ("large-class", 24)]:
        for student, shape in zip(range(students), cycle(SHAPES)):
            (own := folder / name / str(student)).mkdir(parents=True)
            write(own, shape, "sarsa")
    _random_table().to_csv(folder / "table.csv", index=False)
    generator = np.random.default_rng(0)
    for name, n_steps, n_states in [("small-log.csv", 1000, 10), ("large-log.csv", 500_000, 1000)]:
        columns = {"state": n_states, "action": 4, "reward": 10}
        log = pd.DataFrame({title: generator.integers(n, size=n_steps) for title, n in columns.items()})
        log.to_csv(folder / name, index=False)
