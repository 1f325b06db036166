"""`train` against the same learners in JAX, which must earn the same return for the figure to count."""

import multiprocessing
import os
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor

import numpy as np

import tdlab
from benchmarks.harness import Figure, Yardstick, seconds

ALPHA, EPSILON, LAMBDA = 0.3, 0.1, 0.9
CAR = "mountain-car"
CAR_STEPS, TABLE_STEPS = 20_000, 20_000
CAR_WIDTHS, TABLE_WIDTHS = (1, 4, 16, 64), (64, 256, 1024, 4096)
"""How many runs JAX takes side by side. Its best counts."""


def measure(yardstick: Yardstick) -> Iterator[Figure]:
    cores = sorted(os.sched_getaffinity(0))
    yield _figure(f"SARSA(0.9) with 8 tilings on {CAR}, one core, against JAX", CAR, cores[:1], 2)
    for name in ("cliff-walking", "FrozenLake-v1", "Taxi-v4"):
        yield _figure(f"SARSA on {name}, all cores, against JAX", name, cores, 2.5)
        yield _figure("the same, against JAX with its own generator", name, cores, None, threefry=True)


def _figure(title: str, name: str, cores: list[int], target: float | None, threefry: bool = False) -> Figure:
    # JAX fixes its threads and devices when it starts, so each measurement has a process of its own.
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
        theirs, width, their_return = process.submit(_peer, name, cores, threefry).result()
    ours, our_return = _ours(name, len(cores))
    if abs(their_return - our_return) > 0.1 * abs(our_return):
        raise RuntimeError(f"on {name} JAX earns {their_return:.4g} an episode, and tdlab {our_return:.4g}")
    detail = (
        f"{ours / 1e6:.1f} and {theirs / 1e6:.1f} million steps/s (JAX is best at {width} runs a core); "
        f"mean returns {our_return:.4g} and {their_return:.4g}"
    )
    return Figure(title, ours / theirs, detail, at_least=target)


def _ours(name: str, threads: int) -> tuple[float, float]:
    """Steps per second, and the mean return of an episode."""
    problem = tdlab.load(name)
    steps, runs, lam = (CAR_STEPS, 200, LAMBDA) if name == CAR else (TABLE_STEPS, 512 * threads, 0)
    agent = tdlab.Sarsa(alpha=ALPHA, epsilon=EPSILON, lam=lam)
    options = {"steps": steps, "runs": runs, "seed": 0, "threads": threads, "progress": False}
    taken = seconds(lambda: tdlab.train(problem, agent, **options), repeats=9)
    result = tdlab.train(problem, agent, **options)
    totals = result.reward_per_step.mean(axis=1) * steps
    return runs * steps / taken, float(np.mean(totals / result.episodes))


def _peer(name: str, cores: list[int], threefry: bool) -> tuple[float, int, float]:
    """Steps per second at the best width, that width, and the mean return of an episode."""
    os.sched_setaffinity(0, cores)
    import jax

    jax.config.update("jax_num_cpu_devices", len(cores))
    from benchmarks.jax_learners import car_learner, many_runs, table_learner, threefry_uniforms, uniforms

    if name == CAR:
        steps, widths, run = CAR_STEPS, CAR_WIDTHS, car_learner(ALPHA, EPSILON, LAMBDA, CAR_STEPS)
    else:
        steps, widths = TABLE_STEPS, TABLE_WIDTHS
        run = table_learner(
            tdlab.load(name), ALPHA, EPSILON, steps, threefry_uniforms if threefry else uniforms
        )
    rates = {}
    for width in widths:
        work = many_runs(run, width)
        rates[width] = len(cores) * width * steps / seconds(work, repeats=2)
    best = max(rates, key=rates.get)
    return rates[best], best, float(work().mean())
