"""What each further method costs beside SARSA, for each update, on the cliff."""

import time
from collections.abc import Iterator

import numpy as np

import tdlab
from benchmarks.harness import Figure, Yardstick

RATES = {"alpha": 0.1, "epsilon": 0.1}
ONE_STEP = {
    "differential SARSA": tdlab.Sarsa(average_reward=True, **RATES),
    "UCB": tdlab.QLearning(ucb=2, alpha=0.1),
    "Expected SARSA with a target policy": tdlab.ExpectedSarsa(target_policy=0.01, **RATES),
    "Dyna-Q": tdlab.DynaQ(planning=10, **RATES),
    "Dyna-Q+": tdlab.DynaQ(planning=10, bonus=1e-3, **RATES),
    "one-step actor-critic": tdlab.ActorCritic(alpha=0.01, lam=0),
}
OTHERS = {
    "importance sampling": tdlab.ImportanceSampling(**RATES),
    "tree backup": tdlab.TreeBackup(**RATES),
    "Retrace": tdlab.Retrace(**RATES),
    "Q(σ)": tdlab.QSigma(**RATES),
    "Monte Carlo": tdlab.MonteCarlo(**RATES),
    "REINFORCE": tdlab.Reinforce(alpha=1e-6),
    "actor-critic(0.9)": tdlab.ActorCritic(alpha=0.001),
    "a matrix of 8 features": tdlab.Sarsa(
        alpha=0.01, epsilon=0.1, features=np.random.default_rng(0).random((48, 8))
    ),
}


def cost(problem: str, agent: tdlab.Agent) -> float:
    """Seconds of CPU for each update: the least of a few timings, the first of which compiles."""
    updates, timings = 1 + getattr(agent, "planning", 0), []
    for _ in range(5):
        began = time.process_time()
        job = {"runs": 32, "steps": 200_000 // updates, "seed": 0, "threads": 1, "progress": False}
        steps = tdlab.train(problem, agent, **job).steps.sum()
        timings.append((time.process_time() - began) / steps / updates)
    return min(timings)


def figure(name: str, agent: tdlab.Agent, **target: float) -> Figure:
    problem = "access-control" if agent.average_reward else "cliff-walking"
    ours, base = cost(problem, agent), cost(problem, tdlab.Sarsa(**RATES))
    return Figure(f"{name} / SARSA", ours / base, f"{ours * 1e9:.1f} and {base * 1e9:.1f} ns", **target)


def measure(_: Yardstick) -> Iterator[Figure]:
    yield from (figure(name, agent, at_most=3) for name, agent in ONE_STEP.items())
    yield from (figure(name, agent) for name, agent in OTHERS.items())
