"""`tdlab.train` on models, by the wall clock and with all its bookkeeping, against C and against itself."""

import itertools
import tracemalloc
from collections.abc import Iterator

import numpy as np

import tdlab
from benchmarks.harness import Figure, Yardstick, seconds
from tdlab.problems.build_model import build_model

CONSTANT = {"alpha": 0.5, "epsilon": 0.1}
MAX_COST = {"episodes of two steps": 1.3, "a million states": 10}
YARDSTICK_JOB = {"runs": 2048, "steps": 15_000}


def rate(problem, agent, threads=1, repeats=5, **job) -> float:
    """Steps a second."""
    steps = []

    def train():
        steps.append(tdlab.train(problem, agent, seed=0, threads=threads, progress=False, **job).steps.sum())

    return 1 / seconds(train, repeats) * steps[0]


def against(name: str, ours: float, theirs: float, **target) -> Figure:
    return Figure(name, ours / theirs, f"{ours / 1e6:.1f} and {theirs / 1e6:.1f} M steps/s", **target)


def random_model(states: int, actions: int, outcomes: int, ending: float = 0.02) -> tdlab.Model:
    random = np.random.default_rng(0)
    state, action, _ = np.indices((states, actions, outcomes)).reshape(3, -1)
    return build_model(
        name="random",
        gamma=0.95,
        states=range(states),
        actions=range(actions),
        state=state,
        action=action,
        next_state=random.integers(states, size=len(state)),
        probability=random.dirichlet(np.ones(outcomes), states * actions).ravel(),
        reward=random.normal(size=len(state)),
        terminated=random.random(len(state)) < ending,
    )


def measure(yardstick: Yardstick) -> Iterator[Figure]:
    cliff, sarsa = tdlab.load("cliff-walking"), tdlab.Sarsa(**CONSTANT)
    base = rate(cliff, sarsa, repeats=9, **YARDSTICK_JOB)
    yield against("cliff walking, one core / C plain", base, yardstick.plain, at_least=1.5)
    if yardstick.vector:
        yield against("cliff walking, one core / C vector", base, yardstick.vector, at_least=0.75)
    yield against(
        "by episodes / C plain", rate(cliff, sarsa, runs=2048, episodes=500), yardstick.plain, at_least=1.5
    )
    yield against("two threads / one", rate(cliff, sarsa, 2, repeats=9, **YARDSTICK_JOB), base, at_least=1.8)
    traced = rate(cliff, tdlab.Sarsa(lam=0.9, **CONSTANT), repeats=9, **YARDSTICK_JOB)
    yield against("SARSA(0.9) / C plain", traced, yardstick.plain, at_least=0.8)
    grid = tdlab.load("cliff-walking", height=300, width=300)
    short, long = (
        rate(grid, tdlab.Sarsa(lam=lam, **CONSTANT), runs=4, steps=5_000_000) for lam in (0.5, 0.99)
    )
    yield against("300 × 300 grid: cost of λ = 0.99 / λ = 0.5", short, long, at_most=1.5)
    yield from _one_step_methods(cliff, base)
    yield from _other_shapes(cliff, base)
    yield from _growth(cliff)


def _one_step_methods(cliff: tdlab.Model, base: float) -> Iterator[Figure]:
    agents = {
        "Expected SARSA": tdlab.ExpectedSarsa(**CONSTANT),
        "Q-learning": tdlab.QLearning(**CONSTANT),
        "linear by steps": tdlab.Sarsa(alpha=tdlab.Linear(0.1), epsilon=tdlab.Linear(0.1)),
        "exponential by steps": tdlab.Sarsa(alpha="exp:0.5:0.9:5000steps", epsilon="exp:0.5:0.9:5000steps"),
        "inverse by steps": tdlab.Sarsa(alpha="inverse:0.5:1000steps", epsilon="inverse:1:1000steps"),
        "visit counts": tdlab.Sarsa(alpha="1/n^0.8", epsilon="100/n"),
        "softmax": tdlab.Sarsa(alpha=0.1, temperature=1),
        "softmax Expected SARSA": tdlab.ExpectedSarsa(alpha=0.1, temperature=1),
        "double Q-learning": tdlab.QLearning(double=True, **CONSTANT),
    }
    problems = {"cliff": cliff, "2 actions": random_model(50, 2, 3), "6 actions": random_model(50, 6, 3)}
    # Going round three times keeps a slow second of a shared machine from falling on one agent alone.
    speeds = dict.fromkeys(itertools.product(problems, agents), 0.0)
    for where, name in 3 * list(speeds):
        speed = rate(problems[where], agents[name], repeats=2, runs=64, steps=100_000)
        speeds[where, name] = max(speeds[where, name], speed)
    for (where, name), speed in speeds.items():
        yield against(f"cost against the cliff figure: {name}, {where}", base, speed, at_most=3)


def _other_shapes(cliff: tdlab.Model, base: float) -> Iterator[Figure]:
    sarsa = tdlab.Sarsa(**CONSTANT)
    jobs = {
        "one long run": (cliff, sarsa, {"steps": 20_000_000}),
        "100,000 runs of 200 steps": (cliff, sarsa, {"runs": 100_000, "steps": 200}),
        "episodes of two steps": ("tiny", sarsa, {"runs": 64, "steps": 200_000}),
        "episodes without end": (random_model(50, 4, 3, 0), sarsa, {"runs": 64, "steps": 200_000}),
        "frequent ties (α = 1)": (
            cliff,
            tdlab.QLearning(alpha=1, epsilon=0.1),
            {"runs": 4096, "episodes": 100},
        ),
        "50 actions": (random_model(50, 50, 3), sarsa, {"runs": 8, "steps": 1_000_000}),
        "100 outcomes a pair": (random_model(200, 4, 100), sarsa, {"runs": 8, "steps": 1_000_000}),
        "a million states": (random_model(1_000_000, 4, 2), sarsa, {"runs": 4, "steps": 2_000_000}),
        "8-step SARSA": (cliff, tdlab.Sarsa(n_step=8, **CONSTANT), {"runs": 64, "steps": 100_000}),
    }
    for name, (problem, agent, job) in jobs.items():
        speed = rate(problem, agent, repeats=3, **job)
        yield against(f"cost against the cliff figure: {name}", base, speed, at_most=MAX_COST.get(name))


def _growth(cliff: tdlab.Model) -> Iterator[Figure]:
    def cost(**job) -> np.ndarray:
        def train():
            tdlab.train(cliff, tdlab.Sarsa(**CONSTANT), seed=0, threads=1, progress=False, **job)

        time = seconds(train)
        tracemalloc.start()
        train()
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return np.array([time, peak])

    small = cost(runs=400, steps=10_000)
    for what, job, memory_limit in (("runs", (4000, 10_000), 11), ("steps", (400, 100_000), 1.1)):
        large = cost(runs=job[0], steps=job[1])
        time, memory = large / small
        yield Figure(f"ten times the {what}: time", time, f"{large[0]:.3f} and {small[0]:.3f} s", at_most=12)
        detail = f"{large[1] / 1e6:.1f} and {small[1] / 1e6:.1f} MB"
        yield Figure(f"ten times the {what}: memory", memory, detail, at_most=memory_limit)
