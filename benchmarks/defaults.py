"""What default agents reach on operations problems and under hidden state, and how long they take."""

import runpy
import time
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np

import tdlab
from benchmarks.harness import Figure, Yardstick, seconds
from benchmarks.training import against, rate

RUNS, MAX_SECONDS = 8, 30
METHODS = ("sarsa", "expected-sarsa", "q-learning")
MAX_GAPS = {"perishable": 1, "warehouse": 1, "car-rental": 1, "bus-engine": 1, "pricing": 3}
"""In percent of the optimum."""
CHANGES = ((100, 1), (-100, 1), (0, 1e4))
"""What is added to every reward, and what they are multiplied by."""
EASY = ("cliff-walking", "windy-gridworld", "Taxi-v4", "FrozenLake-v1", "FrozenLake8x8-v1")
POMDPS = (
    "JuliaPOMDP+POMDPFiles.jl/tiger.numeric.pomdp",
    "kylewray+nova/paint_95.pomdp",
    "mhahsler+pomdp/shuttle_95.POMDP",
    "abaisero+rl-parsers/loadunload.pomdp",
    "JuliaPOMDP+POMDPFiles.jl/parr95.95.pomdp",
    "trey0+zmdp/three_state.pomdp",
    "JuliaPOMDP+POMDPFiles.jl/1d.pomdp",
    "brownirl+lambda_discrepancy/4x3.POMDP",
    "brownirl+lambda_discrepancy/cheese.95.POMDP",
)


def measure(yardstick: Yardstick) -> Iterator[Figure]:
    yield from easy()
    if (path := yardstick.folder.parent / "cases" / "operations.py").exists():
        cases = runpy.run_path(str(path))
        yield from step_rates(cases)
        yield from operations(cases)
        yield from hidden(yardstick.folder.parent / "pomdp")


def easy() -> Iterator[Figure]:
    fixed = tdlab.Sarsa(alpha=tdlab.Linear(0.1), epsilon=tdlab.Linear(0.1))
    for name in EASY:
        problem = tdlab.load(name)
        ours, theirs = (np.median(_train(problem, agent).scores()) for agent in ("sarsa", fixed))
        for runs in (RUNS, 1):
            taken = [seconds(partial(_train, problem, agent, runs), 2) for agent in ("sarsa", fixed)]
            detail = f"{taken[0]:.2f} and {taken[1]:.2f} s; values {ours:.4g} and {theirs:.4g}"
            what = f"the time of {runs} tuned on {name}, against fixed rates"
            yield Figure(what, taken[0] / taken[1], detail, at_most=2)


def step_rates(cases: dict) -> Iterator[Figure]:
    agent = tdlab.Sarsa(alpha=0.1, epsilon=0.1)
    cliff = rate("cliff-walking", agent, runs=RUNS, steps=2_000_000)
    for name, make in cases["PROBLEMS"].items():
        yield against(
            f"cost against the cliff: {name}", cliff, rate(make(), agent, runs=RUNS, steps=1_000_000)
        )


def operations(cases: dict) -> Iterator[Figure]:
    for name, most in MAX_GAPS.items():
        problem = cases["PROBLEMS"][name]()
        optimum, gaps = tdlab.solve(problem).value, {}
        for method in METHODS:
            result = yield from _timed(name, problem, method)
            gaps[method] = 100 * (optimum - np.median(result.scores())) / abs(optimum)
            yield Figure(
                f"the gap of {method} on {name}, in %", gaps[method], str(result.budget), at_most=most
            )
        for shift, factor in CHANGES if name != "pricing" else ():
            moves, rewards = cases[name.replace("-", "_")]()
            changed = tdlab.load((moves, factor * rewards + shift), gamma=problem.gamma)
            short = tdlab.solve(changed).value - np.median(_train(changed, "sarsa").scores())
            gap = 100 * short / factor / abs(optimum)
            what = f"how far rewards × {factor:g} {shift:+} move that of sarsa"
            yield Figure(what, abs(gap - gaps["sarsa"]), f"{gap:.2f}%", at_most=0.5)
    for method in METHODS:
        result = yield from _timed("admission", cases["PROBLEMS"]["admission"](), method)
        yield Figure(f"{method} on admission", np.median(result.scores()), "a step", at_least=2.53)
        result = yield from _timed("the battery", cases["battery"](), method)
        values = result.rollouts(2000).discounted_returns.mean(axis=1)
        yield Figure(f"{method} on the battery", np.median(values), "2,000 episodes a run", at_least=240)


def hidden(folder: Path) -> Iterator[Figure]:
    problems = {name: (tdlab.load(folder / name), 3.0) for name in POMDPS}
    problems |= {f"t-maze of {length}": (tdlab.load("t-maze", length=length), 1e-4) for length in (5, 10)}
    for name, (problem, most) in problems.items():
        result = yield from _timed(name, problem, tdlab.Sarsa(memory="auto"))
        best, optimum = result.scores().max(), tdlab.solve(problem, memory="belief", seconds=2).upper_bound
        detail = f"{best:.5g} and {optimum:.5g}"
        yield Figure(f"the best run's gap on {name}, in %", 100 * (1 - best / optimum), detail, at_most=most)


def _train(problem, agent, runs=RUNS) -> tdlab.Result:
    return tdlab.train(problem, agent, runs=runs, seed=0, threads=2, progress=False)


def _timed(name: str, problem, agent):
    began, cpu = time.perf_counter(), time.process_time()
    result = _train(problem, agent)
    taken, cpu = time.perf_counter() - began, time.process_time() - cpu
    detail = f"{cpu:.1f} s of CPU, with any compiling"
    yield Figure(f"the seconds of {result.agent.name} on {name}", taken, detail, at_most=MAX_SECONDS)
    return result
