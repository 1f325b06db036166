"""How long a log takes to value, and a large policy to write."""

import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd

import tdlab
from benchmarks.harness import Figure, Yardstick, seconds
from tdlab.agents.features.tabular import Rows


def measure(yardstick: Yardstick) -> Iterator[Figure]:
    with tempfile.TemporaryDirectory() as folder:
        yield from _logs(Path(folder, "log.csv"))
        yield _policy(Path(folder, "policy.csv"))


def _logs(path: Path) -> Iterator[Figure]:
    def value_a_candidate() -> None:
        tdlab.learn_from_log(path, 0.99, policy=lambda state: state % 4)

    log = _random_log(1_000_000)
    for kind, table in ("episodes", log), ("one long run", log[["state", "action", "reward"]].round(1)):
        table.to_csv(path, index=False)
        ours, theirs = seconds(value_a_candidate), seconds(lambda: pd.read_csv(path))
        name = f"valuing a candidate on a million steps ({kind}), against pandas.read_csv"
        yield Figure(name, ours / theirs, f"{ours:.2f} s and {theirs:.2f} s", at_most=10)
    header, _, body = path.read_text().partition("\n")
    path.write_text(f"{header}\n{body * 10}")
    longer = seconds(value_a_candidate, 1)
    yield Figure("valuing ten times the log", longer / ours, f"{longer:.1f} s and {ours:.2f} s", at_most=13)


def _random_log(steps: int, n_states: int = 1000) -> pd.DataFrame:
    generator = np.random.default_rng(0)
    action, terminated = generator.integers(4, size=steps), generator.random(steps) < 0.02
    moves = action + generator.integers(-4, 3, size=steps)
    return pd.DataFrame(
        {
            "episode": np.cumsum(terminated) - terminated,
            "state": np.cumsum(np.roll(moves, 1)) % n_states,
            "action": action,
            "reward": generator.normal(size=steps),
            "terminated": terminated,
        }
    )


def _policy(path: Path) -> Figure:
    generator = np.random.default_rng(0)
    q = generator.normal(size=(1_000_000, 4))
    rows = Rows.plain(range(len(q)), ("up", "right", "down", "left"))
    policy = tdlab.Policy(rows, np.eye(4)[q.argmax(axis=1)], q, generator.integers(100, size=q.shape))
    table = policy.table()
    ours = seconds(lambda: policy.export(path, overwrite=True), 1)
    theirs = seconds(lambda: table.to_csv(path, index=False), 1)
    name = "writing a policy of a million rows, against DataFrame.to_csv"
    return Figure(name, ours / theirs, f"{ours:.1f} s and {theirs:.1f} s", at_most=2)
