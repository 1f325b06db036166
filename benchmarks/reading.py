"""How long model files take to load."""

import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.harness import Figure, Yardstick, seconds
from tdlab.formats.csv.model_csv import read_table
from tdlab.formats.pomdp import read_pomdp

ALOHA = Path(__file__).parents[2] / "shared" / "pomdp" / "kylewray+nova" / "aloha_30.pomdp"


def measure(yardstick: Yardstick) -> Iterator[Figure]:
    with tempfile.TemporaryDirectory() as folder:
        yield from _pomdp_files(Path(folder, "model.pomdp"))
        yield from _tables(Path(folder, "model.csv"))


def _pomdp_files(path: Path) -> Iterator[Figure]:
    if ALOHA.exists():
        taken = seconds(lambda: read_pomdp(ALOHA))
        yield Figure("reading aloha_30.pomdp (1.7 MB), against a second", taken, f"{taken:.2f} s", at_most=1)
    timings, details = [], []
    for n_states in (100, 1000):
        path.write_text(_random_pomdp(n_states))
        timings.append(seconds(lambda: read_pomdp(path)))
        details.append(f"{path.stat().st_size / 1e6:.1f} MB in {timings[-1]:.2f} s")
    # Ten times the states also take a digit more to number.
    yield Figure(
        "reading ten times the .pomdp statements", timings[1] / timings[0], ", ".join(details), at_most=13
    )


def _random_pomdp(n_states: int, n_actions: int = 29, branches: int = 20) -> str:
    """One entry to a line, as in aloha_30."""
    generator = np.random.default_rng(0)
    lines = [f"discount: 0.99 values: reward states: {n_states} actions: {n_actions} observations: 3"]
    for action, state in np.ndindex(n_actions, n_states):
        targets = generator.choice(n_states, branches, replace=False)
        chances = generator.dirichlet(np.ones(branches))
        lines += [f"T: {action} : {state} : {to} {p:.7f}" for to, p in zip(targets, chances, strict=True)]
        lines += [f"O: {action} : {state} : {state % 3} 1.0", f"R: {action} : {state} : * : * {state % 7}"]
    return "\n".join(lines)


def _tables(path: Path) -> Iterator[Figure]:
    numbered = _random_table()
    named = numbered.assign(
        **{column: "s" + numbered[column].astype(str) for column in ("state", "action", "next_state")}
    )
    for kind, table, style in [
        ("numbered", numbered, {}),
        ("named", named, {}),
        ("short numbers", numbered.assign(probability=0.2, reward=numbered.reward.round(1)), {}),
        ("decimal commas", named, {"sep": ";", "decimal": ","}),
    ]:
        table.to_csv(path, index=False, **style)
        ours = seconds(lambda: read_table(path, 0.99), 5)
        theirs = seconds(lambda style=style: pd.read_csv(path, **style), 5)
        name = f"reading a million outcomes ({kind}), against pandas.read_csv"
        yield Figure(name, ours / theirs, f"{ours:.2f} s and {theirs:.2f} s", at_most=5)


def _random_table(n_states: int = 50_000, n_actions: int = 4, branches: int = 5) -> pd.DataFrame:
    generator = np.random.default_rng(0)
    pair = np.repeat(np.arange(n_states * n_actions), branches)
    return pd.DataFrame(
        {
            "state": pair // n_actions,
            "action": pair % n_actions,
            "next_state": generator.integers(n_states, size=len(pair)),
            "probability": generator.dirichlet(np.ones(branches), n_states * n_actions).ravel(),
            "reward": generator.normal(size=len(pair)),
            "terminated": generator.random(len(pair)) < 0.01,
        }
    )
