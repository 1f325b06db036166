"""Training in a live Gymnasium environment, against the bare environment and the table-rl package."""

from collections.abc import Iterator
from functools import partial

import gymnasium as gym
from table_rl.explorers import ConstantEpsilonGreedy
from table_rl.learners import SARSA
from table_rl.step_size_schedulers import ConstantStepSize

import tdlab
from benchmarks.harness import Figure, Yardstick, seconds

NAME, STEPS = "CliffWalking-v1", 50_000
AGENT = tdlab.Sarsa(alpha=0.5, epsilon=0.1, gamma=1)


def bare() -> None:
    """The environment alone, on the safe route, without Gymnasium's checker (which tdlab turns off too)."""
    env = gym.make(NAME, disable_env_checker=True)
    route = [0] * 3 + [1] * 11 + [2] * 3
    for _ in range(STEPS // len(route)):
        env.reset()
        for action in route:
            env.step(action)


def own_loop() -> None:
    env = gym.make(NAME, disable_env_checker=True)
    learner = tdlab.Learner(AGENT, env.observation_space, env.action_space, seed=0)
    action = None
    for _ in range(STEPS):
        if action is None:
            action = learner.start(env.reset()[0])
        observation, reward, terminated, truncated, _ = env.step(action)
        action = learner.step(reward, observation, terminated, truncated)


def table_rl() -> None:
    env = gym.make(NAME, disable_env_checker=True)
    agent = SARSA(48, 4, ConstantStepSize(0.5), ConstantEpsilonGreedy(0.1, 4), discount=1)
    observation, _ = env.reset(seed=0)
    for _ in range(STEPS):
        observation, reward, terminated, truncated, _ = env.step(agent.act(observation, True))
        agent.observe(observation, reward, terminated, truncated, True)
        if terminated or truncated:
            observation, _ = env.reset()


def compiled_speedup(name: str) -> Figure:
    env, problem, steps = gym.make(name).unwrapped, tdlab.load(name), 250_000

    def step_bare() -> None:
        env.reset(seed=0)
        for step in range(3000):
            if env.step(step % 5 % 2)[2]:
                env.reset()

    agent = tdlab.Sarsa(alpha=0.1, epsilon=0.1, lam=0.9)
    ours = seconds(
        lambda: tdlab.train(problem, agent, steps=steps, runs=4, threads=1, seed=0, progress=False)
    )
    ours, theirs = ours / (4 * steps), seconds(step_bare) / 3000
    detail = f"{ours * 1e6:.2f} and {theirs * 1e6:.1f} µs a step"
    return Figure(f"compiled {name}, one core / the bare environment", theirs / ours, detail, at_least=20)


def two_cores() -> Figure:
    problem = tdlab.load("Taxi-v4", live=True)
    one, two = (
        seconds(
            partial(tdlab.train, problem, AGENT, steps=STEPS, runs=4, seed=0, threads=threads, progress=False)
        )
        for threads in (1, 2)
    )
    return Figure("four live runs, two cores / one", one / two, f"{two:.2f} and {one:.2f} s", at_least=1.7)


def measure(yardstick: Yardstick) -> Iterator[Figure]:
    yield two_cores()
    yield from map(compiled_speedup, ("CartPole-v1", "MountainCar-v0", "Acrobot-v1"))
    problem = tdlab.load(NAME, live=True)
    ours = {
        "train": seconds(lambda: tdlab.train(problem, AGENT, steps=STEPS, seed=0, progress=False)),
        "Learner": seconds(own_loop),
    }
    for peer, theirs, target in (
        ("the bare environment", seconds(bare), 0.5),
        ("table-rl", seconds(table_rl), 2.5),
    ):
        for name, time in ours.items():
            detail = f"{time / STEPS * 1e6:.1f} and {theirs / STEPS * 1e6:.1f} µs a step"
            yield Figure(f"live {name} / {peer}", theirs / time, detail, at_least=target)
