"""Sweeps against a single `train`: Sutton and Barto's Figure 6.3, and 10,000 small settings."""

import resource
import sys
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

import numpy as np

import tdlab
from benchmarks.harness import Figure, Yardstick, seconds

LONG_RUN_RETURNS = {
    "SARSA": {0.1: -22.0, 0.5: -26.7, 0.9: -84, 1: -1030},
    "Expected SARSA": {0.1: -20.9, 0.5: -20.8, 0.9: -20.8, 1: -20.8},
    "Q-learning": {0.1: -50.8, 0.5: -50.7, 0.9: -50.7, 1: -50.7},
}
"""Means over 100,000 episodes at ε = 0.1, each from a few runs of an independent program."""


def measure(yardstick: Yardstick) -> Iterator[Figure]:
    single = _train_rate()
    # A process of its own, so that the peak of memory is the sweep's. A spawned one would inherit this one's.
    with ProcessPoolExecutor(1, get_context("forkserver")) as pool:
        rate, peak, gap = pool.submit(_figure_6_3).result()
    yield _against("the full Figure 6.3", rate, single, 0.8)
    yield Figure("its peak memory, against 1 GB", peak / 1e9, f"{peak / 1e6:.0f} MB", at_most=1)
    yield Figure("its long-run returns: the largest relative gap from known values", gap, f"{gap:.1%}")
    yield _against("10,000 settings of 10 runs of 100 episodes", _rate(_small_settings)[0], single, 0.5)


def _against(name: str, rate: float, single: float, at_least: float) -> Figure:
    detail = f"{rate / 1e6:.0f} and {single / 1e6:.0f} million steps/s"
    return Figure(f"{name}, against a single train", rate / single, detail, at_least=at_least)


def _train_rate() -> float:
    def train() -> tdlab.Result:
        agent = tdlab.Sarsa(alpha=0.5, epsilon=0.1)
        return tdlab.train("cliff-walking", agent, episodes=500, runs=10_000, seed=0, progress=False)

    return int(train().steps.sum()) / seconds(train)


def _rate(work: Callable[[], tuple[tdlab.Comparison, ...]]) -> tuple[float, tuple[tdlab.Comparison, ...]]:
    """Steps per second, with the judging and the tables counted, and the loading of code not."""
    tdlab.compare("cliff-walking", alpha=0.5, epsilon=0.1, episodes=10).table()
    began = time.perf_counter()
    comparisons = work()
    steps = sum(comparison.table()["steps"].sum() for comparison in comparisons)
    return steps / (time.perf_counter() - began), comparisons


def _cliff_sweeps() -> list[tdlab.Comparison]:
    alphas = [tenths / 10 for tenths in range(1, 11)]
    shared = {"alpha": alphas, "epsilon": 0.1, "max_steps": 10**9, "seed": 0, "pick_by": None}
    return [
        tdlab.compare("cliff-walking", episodes=episodes, runs=runs, progress=False, **shared)
        for episodes, runs in ((100, 50_000), (100_000, 10))
    ]


def _figure_6_3() -> tuple[float, float, float]:
    rate, (_, long_run) = _rate(_cliff_sweeps)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    found = dict(zip(long_run.labels, long_run.statistics("overall").mean, strict=True))
    gap = max(
        abs(found[f"{method}, alpha={alpha}"] / known - 1)
        for method, returns in LONG_RUN_RETURNS.items()
        for alpha, known in returns.items()
    )
    return rate, peak, gap


def _small_settings() -> tuple[tdlab.Comparison]:
    grid = {"alpha": np.linspace(0.1, 0.6, 100), "epsilon": np.linspace(0.01, 0.2, 100)}
    return (tdlab.compare("cliff-walking", "sarsa", episodes=100, runs=10, seed=0, progress=False, **grid),)
